//! Writes the pipeline file. A producer's text gets into it only through [`quoted`].

use std::{
    collections::{BTreeMap, BTreeSet},
    path,
};

use amqp_source::{
    config::{Address, SourceConfig, TlsConfig},
    event::Value,
};

use super::{
    Args, SOURCE,
    condition::Condition,
    guess::{Format, Missing, UNCOMPRESSED, WHOLE},
    rules::{Plan, Share},
    save::Saved,
};

/// A comment names at most this many producers.
const MAX_PRODUCERS: usize = 3;

/// The headers that change how a body is read.
const LABEL_HEADERS: [&str; 3] = ["compression", "precision", "springBatchFormat"];

pub fn render(args: &Args, config: &SourceConfig, plan: &Plan, saved: &[Saved]) -> String {
    let total = plan.shares().map(|share| share.guesses.len()).sum();
    let mut source = vec!["type: amqp".into(), "connection_string: ${AMQP_URL}".into()];
    source.extend(config.tls.iter().flat_map(tls));
    source.extend(args.queue.iter().map(|queue| format!("queue: {}", quoted(queue))));
    source.extend(args.delivery_limit.map(|limit| format!("delivery_limit: {limit}")));
    if let Some(address) = &args.address {
        if address.parse().is_ok_and(|address: Address| address.queue.is_none()) {
            source.push("# To keep the messages that come between runs, add `queue: NAME`.".into());
        }
        source.push(format!("address: {}", quoted(address)));
    }
    let own = plan.rest.format;
    source.extend((!plan.rules.is_empty()).then(|| "formats:".into()));
    for (condition, share) in &plan.rules {
        source.extend(indented(comments(share, total, "")));
        source.extend(list_item([keys_of(condition), settings(share.format, own)].concat()));
    }
    source.extend(comments(
        &plan.rest,
        total,
        if plan.rules.is_empty() { "" } else { "The rest, " },
    ));
    source.extend(settings(own, Format { compression: UNCOMPRESSED, framing: WHOLE, ..own }));

    let mut lines = vec![
        format!(
            "# The formats are guessed from a sample of {total}, so read them before you rely on them."
        ),
        "# `amqp-source run` removes each message from its queue once its events are printed."
            .into(),
    ];
    lines.extend(section("sources", section(SOURCE, source)));
    lines.push(String::new());
    let sink = [
        "# For OpenSearch, write `type: elasticsearch` and `endpoints: [http://localhost:9200]`."
            .into(),
        "type: stdout".into(),
        format!("inputs: [{SOURCE}]"),
    ];
    lines.extend(section("sinks", section("out", sink.into())));
    let tests = Vec::from_iter(saved.iter().flat_map(test));
    if !tests.is_empty() {
        lines.push(String::new());
        lines
            .push("# The files are real messages, so look into them before you share them.".into());
        lines.extend(["tests:".into()].into_iter().chain(tests));
    }
    lines.join("\n") + "\n"
}

fn keys_of(Condition { topic, media_type, header, .. }: &Condition) -> Vec<String> {
    let texts = [("topic_match", topic), ("content_type", media_type)];
    let texts =
        texts.into_iter().filter_map(|(key, it)| Some(format!("{key}: {}", quoted(it.as_ref()?))));
    let header = header
        .iter()
        .map(|(name, value)| format!("header: {{{}: {}}}", quoted(name), quoted(value)));
    texts.chain(header).collect()
}

/// The codec, and the other settings that differ from the `inherited` ones.
fn settings(format: Format, inherited: Format) -> Vec<String> {
    let others = [
        ("compression", format.compression, inherited.compression),
        ("framing", format.framing, inherited.framing),
    ];
    let others = others.into_iter().filter(|(_, own, inherited)| own != inherited);
    let others = others.map(|(key, value, _)| format!("{key}: {value}"));
    others.chain([format!("decoding: {{codec: {}}}", format.codec)]).collect()
}

fn comments(share: &Share, total: usize, lead: &str) -> Vec<String> {
    let count = share.guesses.len();
    let percent = match 100 * count / total {
        0 => "<1".into(),
        percent => percent.to_string(),
    };
    let mut summary = format!("{lead}{percent}% of the sample ({count}): {}", name(share.format));
    let producers = BTreeSet::from_iter(share.guesses.iter().filter_map(|guess| {
        let application =
            || guess.message.metadata().properties.get("app_id")?.as_str().map(quoted);
        guess.producer.map(String::from).or_else(application)
    }));
    if !producers.is_empty() {
        summary += &format!(
            ", likely from {}",
            Vec::from_iter(producers.into_iter().take(MAX_PRODUCERS)).join("; ")
        );
    }
    let mut lines = vec![summary + "."];
    lines.extend(advice(share.format).lines().map(String::from));
    let mut misfits = BTreeMap::<_, usize>::new();
    for format in share.misfits().map(|guess| guess.readings[0].format) {
        let is_alike = name(format) == name(share.format);
        *misfits
            .entry(name(format) + if is_alike { " in another framing" } else { "" })
            .or_default() += 1;
    }
    if !misfits.is_empty() {
        let named = Vec::from_iter(misfits.iter().map(|(name, count)| format!("{name} ({count})")));
        lines.push(format!(
            "TO DO: no rule tells these apart from the others: {}.",
            named.join(", ")
        ));
        lines.push(
            "They are not decoded. Have their producers set a content type of their own,".into(),
        );
        lines.push("or parse text with the `vrl` codec.".into());
    }
    lines.into_iter().map(|line| format!("# {line}")).collect()
}

fn name(Format { compression, codec, missing, .. }: Format) -> String {
    let content = match (codec, missing) {
        (_, Some(Missing::Registry)) => "data with a schema registry's id",
        (_, Some(Missing::AvroSchema)) => "Avro with no schema",
        (_, Some(Missing::ProtobufSchema)) => "protobuf, by the look of it",
        (_, Some(Missing::SoundBody)) => "bodies that do not fit their labels",
        (_, Some(Missing::Unknown)) => "bytes that were not understood",
        ("bytes", _) => "plain text",
        (codec, _) => codec,
    };
    if compression == UNCOMPRESSED { content.into() } else { format!("{content} in {compression}") }
}

fn advice(format: Format) -> &'static str {
    match format.missing {
        Some(Missing::Registry) => {
            "TO DO: name the registry, with the codec `avro`, `protobuf` or `json`:\n\
             decoding: {codec: avro, schema_registry: {url: \"http://REGISTRY:8081\"}}"
        }
        Some(Missing::AvroSchema) => {
            "TO DO: get the producer's schema:\ndecoding: {codec: avro, avro: {schema_file: FILE.avsc}}"
        }
        Some(Missing::ProtobufSchema) => {
            "TO DO: get the producer's schema:\n\
             decoding: {codec: protobuf, protobuf: {proto_files: [FILE.proto], message_type: PACKAGE.NAME}}"
        }
        Some(Missing::SoundBody) => {
            "TO DO: they are not in the compression or charset that they state, or inflate past\n\
             `max_inflated_bytes`. Each becomes an event whose `decode_error` says which."
        }
        Some(Missing::Unknown) => {
            "TO DO: ask the producer. Avro needs its schema, and text that is not UTF-8 a charset.\n\
             Until then each event has the exact bytes, in `raw_base64` if they are not text."
        }
        None => "",
    }
}

fn test(Saved { path, metadata, condition, events }: &Saved) -> Vec<String> {
    let file = quoted(&path.to_string_lossy());
    let mut input = vec![format!("insert_at: {SOURCE}"), format!("file: {file}")];
    input.push(format!("routing_key: {}", quoted(&metadata.routing_key.to_str_lossy())));
    for key in ["content_type", "content_encoding"] {
        let label = metadata.properties.get(key).and_then(Value::as_str);
        input.extend(label.map(|label| format!("{key}: {}", quoted(label))));
    }
    let labels = LABEL_HEADERS
        .into_iter()
        .filter_map(|name| Some((name, metadata.headers.get(name)?.as_str()?)));
    let of_rule =
        condition.iter().flat_map(|it| &it.header).map(|(name, value)| (&**name, &**value));
    let headers = BTreeMap::from_iter(labels.chain(of_rule));
    let headers = Vec::from_iter(
        headers.iter().map(|(name, value)| format!("{}: {}", quoted(name), quoted(value))),
    );
    input.extend((!headers.is_empty()).then(|| format!("headers: {{{}}}", headers.join(", "))));
    let mut output = vec![format!("extract_from: {SOURCE}")];
    output.extend(events.map(|events| format!("expected_event_count: {events}")));
    output.push("conditions: [\"!exists(.decode_error)\"]".into());
    let name =
        vec![format!("name: {}", quoted(&format!("reads {}", path.display()))), "inputs:".into()];
    list_item([name, list_item(input), vec!["outputs:".into()], list_item(output)].concat())
}

fn tls(config: &TlsConfig) -> Vec<String> {
    let TlsConfig { ca_file, crt_file, key_file, server_name, alpn_protocols, .. } = config;
    let mut lines = Vec::new();
    for (key, file) in [("ca_file", ca_file), ("crt_file", crt_file), ("key_file", key_file)] {
        // A relative path would start at the folder of the file, wherever that is saved.
        let file = file.as_ref().and_then(|file| path::absolute(file).ok());
        lines.extend(file.map(|file| format!("{key}: {}", quoted(&file.to_string_lossy()))));
    }
    lines.extend(config.key_pass.as_ref().map(|_| "key_pass: ${AMQP_KEY_PASS}".into()));
    lines.extend(server_name.iter().map(|name| format!("server_name: {}", quoted(name))));
    let protocols = Vec::from_iter(alpn_protocols.iter().map(|name| quoted(name))).join(", ");
    lines.extend((!protocols.is_empty()).then(|| format!("alpn_protocols: [{protocols}]")));
    lines.extend((!config.verify_certificate).then(|| "verify_certificate: false".into()));
    lines.extend((!config.verify_hostname).then(|| "verify_hostname: false".into()));
    section("tls", lines)
}

fn section(key: &str, lines: Vec<String>) -> Vec<String> {
    [format!("{key}:")].into_iter().chain(indented(lines)).collect()
}

fn list_item(lines: Vec<String>) -> Vec<String> {
    let item = |(index, line)| format!("  {} {line}", if index == 0 { '-' } else { ' ' });
    lines.into_iter().enumerate().map(item).collect()
}

fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}

/// A YAML string on one line, which names no variable and cannot act on a terminal.
fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '$' => "$$".into(),
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.into(),
        _ if c.is_alphanumeric() => c.into(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
