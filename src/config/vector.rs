//! What Vector's configuration has and ours does not, so that its users are told so.

/// Keys, each with what a user is told about it.
type Notes = &'static [(&'static str, &'static str)];

/// Vector's global keys that change no event on its way from an `amqp` source to a sink, with why
/// we do without them. They are ignored, with a warning.
pub(crate) const IGNORED_KEYS: Notes = &[
    ("api", "`status: {listen: 127.0.0.1:9598}` serves metrics and health"),
    ("buffer_utilization_ewma_half_life_seconds", FIXED_METRICS),
    ("expire_metrics", FIXED_METRICS),
    ("expire_metrics_per_metric_set", FIXED_METRICS),
    ("expire_metrics_secs", FIXED_METRICS),
    ("healthchecks", "a sink is checked by using it"),
    ("latency_ewma_alpha", FIXED_METRICS),
    ("metrics_storage_refresh_period", FIXED_METRICS),
    ("telemetry", FIXED_METRICS),
    ("timezone", "a source, a `remap` and the `vrl` codec each have their own `timezone`"),
    ("wildcard_matching", "every input must match an output"),
];

/// Settings that ask for what we do anyway, each with its value, or with `None` at any value.
pub(crate) type Defaults = &'static [(&'static [&'static str], Option<&'static str>)];

pub(crate) const GLOBAL_DEFAULTS: Defaults = &[(&["schema", "log_namespace"], Some("false"))];

/// The sinks that Vector has too.
pub(crate) const SINKS: [&str; 3] = ["blackhole", "console", "file"];

pub(crate) const SINK_DEFAULTS: Defaults = &[
    (&["buffer", "type"], Some("memory")),
    (&["buffer", "when_full"], Some("block")),
    (&["buffer", "max_events"], None),
    (&["buffer", "max_size"], None),
    (&["encoding", "json", "pretty"], Some("false")),
    (&["encoding", "timestamp_format"], Some("rfc3339")),
];

pub(crate) const TRANSFORM_DEFAULTS: Defaults = &[
    (&["drop_on_abort"], Some("true")),
    (&["drop_on_error"], Some("true")),
    (&["reroute_dropped"], Some("false")),
    (&["runtime"], Some("ast")),
];

const FAILED_EVENTS: &str = "remove it, since the message of a failed event goes to the quarantine";
const FIXED_METRICS: &str = "the metrics are a fixed set";
const NO_FIELD_SHAPING: &str = "write every field, or reshape events with a `remap` transform";
const ROTATE: &str = "remove it, and rotate the file with logrotate and SIGHUP";

/// Vector's keys that we lack, with what to do instead. Each group is for the section that has the
/// key in front of it, or with `None` for any section.
const MISSING_KEYS: &[(Option<&str>, Notes)] = &[
    (
        None,
        &[
            ("buffer", "remove it, since the queue at the broker is the buffer"),
            ("graph", "remove it"),
            ("healthcheck_uri", "remove it, since a sink is checked by using it"),
            ("proxy", "remove it, since connections are always direct"),
        ],
    ),
    (
        Some("sources"),
        &[
            ("allow_empty", "remove it"),
            ("enrichment_tables", "send the events on to a tool that enriches them"),
            ("log_schema", "name the metadata's fields on the source, as with `routing_key_field`"),
            ("provider", "write the configuration to a file"),
            ("schema", "remove it; events are always as with `log_namespace: false`"),
            ("secret", "pass secrets as `${VARIABLE}`"),
            ("tests", "try a source's codec on files with `amqp-source decode`"),
        ],
    ),
    (
        Some("source"),
        &[
            (
                "drop_on_abort",
                "remove it, since `abort` always drops the event; `return .` keeps it",
            ),
            ("drop_on_error", FAILED_EVENTS),
            ("files", "put the program in one `file`"),
            ("metric_tag_values", "remove it; a metric's `.tags` have every value"),
            ("reroute_dropped", FAILED_EVENTS),
        ],
    ),
    (Some("encoding"), &[("framing", "remove it, since every event is one line")]),
    (
        Some("codec"),
        &[
            ("except_fields", NO_FIELD_SHAPING),
            ("json", "remove it, since every event is one line"),
            ("metric_tag_values", "remove it, since every value of a tag is written"),
            ("only_fields", NO_FIELD_SHAPING),
            ("timestamp_format", "remove it, since times are always RFC 3339"),
        ],
    ),
    (
        Some("path"),
        &[
            ("base_dir", "remove it, since the path has no templates"),
            ("compression", ROTATE),
            ("idle_timeout_secs", "remove it, since the one file stays open"),
            ("internal_metrics", "remove it"),
            ("timezone", "remove it, since the path has no templates"),
            ("truncate", ROTATE),
        ],
    ),
    (Some("print_interval_secs"), &[("rate", "remove it")]),
];

/// The encodings that Vector writes and we do not.
const MISSING_ENCODINGS: &[&str] = &[
    "avro",
    "cef",
    "csv",
    "gelf",
    "logfmt",
    "native",
    "otlp",
    "protobuf",
    "raw_message",
    "syslog",
];

/// The message for a `key` of Vector's, in a section whose own keys are `known`.
pub(super) fn missing_key(key: &str, known: &[&str]) -> Option<String> {
    let groups = MISSING_KEYS.iter();
    let groups = groups.filter(|(beside, _)| beside.is_none_or(|beside| known.contains(&beside)));
    let (_, remedy) = groups.flat_map(|(_, keys)| *keys).find(|(missing, _)| *missing == key)?;
    Some(format!("Vector's `{key}` is not supported by amqp-source; {remedy}"))
}

/// The message for an encoding of Vector's, if the `known` values are our encodings.
pub(super) fn missing_encoding(name: &str, known: &[&str]) -> Option<String> {
    let name = name.to_lowercase();
    (known.contains(&"native_json") && MISSING_ENCODINGS.contains(&name.as_str())).then(|| {
        let known = known.join("`, `");
        format!("Vector's `{name}` encoding is not supported by amqp-source; use one of `{known}`")
    })
}
