//! The format `JSON`, in which each object is a list of values with their names and kinds.

use super::values::{DataSource, Kind, MAX_VALUES, ValueList};
use crate::event::{Data, Object, Remaining, Value, from_decimal_epoch};

pub(super) fn read(fields: Object) -> Result<Vec<Data>, &'static str> {
    let mut fields = Remaining(fields);
    let values = fields
        .list("values", |it| (it.as_f64().is_some() || *it == Value::Null).then(|| it.clone()));
    let names = fields.list("dsnames", |name| name.as_str().map(|_| name.to_text()));
    let kinds = fields.list("dstypes", |kind| Kind::named(kind.as_str()?));
    if !(1..=MAX_VALUES).contains(&values.len())
        || names.len() != values.len()
        || kinds.len() != values.len()
    {
        return Err("expected 1 to 100 numbers in `values`, and as many `dsnames` and `dstypes`");
    }
    let mut list = ValueList {
        host: fields.text("host"),
        plugin: fields.text("plugin"),
        plugin_instance: fields.text("plugin_instance"),
        type_name: fields.text("type"),
        type_instance: fields.text("type_instance"),
        time: fields.take("time", |time| from_decimal_epoch(&time.to_text())),
        interval_seconds: fields.take("interval", Value::as_f64).unwrap_or_default(),
        meta: Object::new(),
    };
    if list.plugin.is_empty() || list.type_name.is_empty() || fields.0.get("time").is_some() {
        return Err("expected a `plugin`, a `type`, and a `time` in seconds");
    }
    // Any other field is kept beside those of `meta`.
    let meta = fields.object("meta");
    list.meta = Object::from_entries([fields.0.entries(), meta.entries()].concat());
    let sources = names.into_iter().zip(kinds).map(|(name, kind)| DataSource { name, kind });
    Ok(sources.zip(values).map(|(source, value)| list.metric(&source, value).into()).collect())
}
