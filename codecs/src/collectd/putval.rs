//! The format `Command`: `PUTVAL HOST/PLUGIN-INSTANCE/TYPE-INSTANCE interval=10 TIME:VALUE:VALUE`.

use super::{
    types_db::Types,
    values::{DataSource, Kind, MAX_VALUES, ValueList},
};
use crate::{
    decoder::{DecodeError, Events, lines::Line},
    event::{Metric, Text, Value, from_decimal_epoch},
};

pub(super) fn read(line: &Line, types: &Types, events: &mut Events) -> Result<(), DecodeError> {
    let rest = match line.text.split_once([' ', '\t']) {
        Some((command, rest)) if command.eq_ignore_ascii_case("PUTVAL") => rest.trim_ascii_start(),
        _ => return Err(line.error(line.text, "expected `PUTVAL` or JSON")),
    };
    let (identifier, after) = word(line, rest)?;
    let mut list =
        identify(&identifier).ok_or_else(|| line.error(rest, "expected `HOST/PLUGIN/TYPE`"))?;
    let (mut rest, mut meta, mut metrics) = (after, Vec::new(), Vec::new());
    while let Some((option, after)) = rest.split_once('=') {
        let (value, after) = word(line, after)?;
        events.reserve(size_of::<(Text, Value)>())?;
        match value.parse() {
            Ok(seconds) if option.eq_ignore_ascii_case("interval") => {
                list.interval_seconds = seconds
            }
            _ => meta.push((line.share(option.trim_start_matches("meta:")), value)),
        }
        rest = after;
    }
    list.meta = meta.into_iter().collect();
    for reading in rest.split_ascii_whitespace() {
        let (time, values) =
            reading.split_once(':').ok_or_else(|| line.error(reading, "expected `TIME:VALUE`"))?;
        let stated = || {
            from_decimal_epoch(time)
                .ok_or_else(|| line.error(time, "expected a time in seconds, or `N`"))
        };
        list.time = (time != "N").then(stated).transpose()?;
        let (count, sources) = (values.split(':').count(), types.get(list.type_name.as_str()));
        if count > MAX_VALUES || sources.is_some_and(|sources| sources.len() != count) {
            return Err(
                line.error(values, "there are over 100 values, or not as many as `types_db` says")
            );
        }
        for (index, value) in values.split(':').enumerate() {
            let name = || if count == 1 { "value".into() } else { index.to_string().into() };
            let source = sources.map_or_else(
                || DataSource { name: name(), kind: Kind::Gauge },
                |it| it[index].clone(),
            );
            events.reserve(size_of::<Metric>() + identifier.len())?;
            metrics.push(
                list.metric(&source, if value == "U" { Value::Null } else { line.number(value)? }),
            );
        }
    }
    if metrics.is_empty() {
        return Err(line.error(line.end(), "expected `TIME:VALUE`"));
    }
    metrics.into_iter().try_for_each(|metric| events.push(metric))
}

/// Splits the first word, which may be in quotes, from the next.
fn word<'a>(line: &Line<'a>, rest: &'a str) -> Result<(Text, &'a str), DecodeError> {
    let (plain, after) = rest.split_at(rest.find([' ', '\t']).unwrap_or(rest.len()));
    let (word, after) =
        if rest.starts_with('"') { line.quoted(rest)? } else { (line.share(plain), after) };
    Ok((word, after.trim_ascii_start()))
}

fn identify(identifier: &Text) -> Option<ValueList> {
    let (host, rest) = identifier.split_once('/')?;
    let (plugin, type_name) =
        rest.split_once('/').filter(|(a, b)| !a.is_empty() && !b.is_empty())?;
    let [(plugin, plugin_instance), (type_name, type_instance)] = [plugin, type_name].map(|part| {
        let (name, instance) = part.split_once('-').unwrap_or((part, &part[..0]));
        (identifier.slice_ref(name), identifier.slice_ref(instance))
    });
    let host = identifier.slice_ref(host);
    Some(ValueList {
        host,
        plugin,
        plugin_instance,
        type_name,
        type_instance,
        ..ValueList::default()
    })
}
