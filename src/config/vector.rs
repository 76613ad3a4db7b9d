//! What Vector's configuration has and ours does not, so that its users are told so.

use super::ConfigError;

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

/// The sinks that Vector has too, each with the settings that are left out of it.
pub(crate) const SINKS: [(&str, &[Defaults]); 6] = [
    ("blackhole", &[SINK_DEFAULTS]),
    ("console", &[SINK_DEFAULTS]),
    ("file", &[SINK_DEFAULTS]),
    ("elasticsearch", &[SINK_DEFAULTS, REMOTE_DEFAULTS, ELASTICSEARCH_DEFAULTS]),
    ("http", &[SINK_DEFAULTS, REMOTE_DEFAULTS, HTTP_DEFAULTS]),
    ("prometheus_remote_write", &[SINK_DEFAULTS, REMOTE_DEFAULTS, PROMETHEUS_DEFAULTS]),
];

const SINK_DEFAULTS: Defaults = &[
    (&["buffer", "type"], Some("memory")),
    (&["buffer", "when_full"], Some("block")),
    (&["buffer", "max_events"], None),
    (&["buffer", "max_size"], None),
    (&["encoding", "json", "pretty"], Some("false")),
    (&["encoding", "timestamp_format"], Some("rfc3339")),
];

/// A request never waits to be filled, and is tried until its events are stored or refused.
const REMOTE_DEFAULTS: Defaults = &[
    (&["batch", "timeout_secs"], None),
    (&["request", "adaptive_concurrency"], None),
    (&["request", "concurrency"], Some("adaptive")),
    (&["request", "retry_attempts"], None),
    (&["request", "retry_initial_backoff_secs"], None),
    (&["request", "retry_jitter_mode"], None),
    (&["request", "retry_max_duration_secs"], None),
    (&["retry_strategy"], None),
];

const ELASTICSEARCH_DEFAULTS: Defaults = &[
    (&["api_version"], None),
    (&["bulk", "template_fallback_index"], None),
    (&["bulk", "version_type"], Some("internal")),
    (&["data_stream", "auto_routing"], Some("false")),
    (&["data_stream", "sync_fields"], None),
    (&["distribution"], None),
    (&["doc_type"], None),
    (&["metrics"], None),
    (&["opensearch_service_type"], Some("managed")),
    (&["request_retry_partial"], None),
    (&["suppress_type_name"], None),
];

const HTTP_DEFAULTS: Defaults = &[(&["framing", "character_delimited", "delimiter"], Some(","))];

const PROMETHEUS_DEFAULTS: Defaults = &[
    (&["batch", "aggregate"], None),
    (&["buckets"], None),
    (&["compression"], Some("snappy")),
    (&["expire_metrics_secs"], None),
    (&["quantiles"], None),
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
const NO_RATE_LIMIT: &str = "remove it, since the sink slows down when it is answered 429";
const TEMPLATES: &str = "split events with `routes`, and give each route a sink";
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
            ("proxy", "remove it, and set `HTTPS_PROXY` in the environment"),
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
    (
        Some("concurrency"),
        &[("rate_limit_duration_secs", NO_RATE_LIMIT), ("rate_limit_num", NO_RATE_LIMIT)],
    ),
    (
        Some("auth"),
        &[("aws", "send through a proxy that signs requests"), ("encoding", NO_FIELD_SHAPING)],
    ),
    (Some("dataset"), &[("auto_routing", TEMPLATES)]),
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

/// Refuses `text` if it is one of Vector's templates, by which a producer would choose where it goes.
pub(crate) fn refuse_template(key: &str, text: &str) -> Result<(), ConfigError> {
    let unsupported = "Vector's templates, such as `{{ field }}`, are not supported by amqp-source";
    if text.contains("{{") {
        Err(ConfigError::new(key, format_args!("{unsupported}; {TEMPLATES}")))
    } else {
        Ok(())
    }
}

/// The message for an encoding of Vector's, if the `known` values are our encodings.
pub(super) fn missing_encoding(name: &str, known: &[&str]) -> Option<String> {
    let name = name.to_lowercase();
    (known.contains(&"native_json") && MISSING_ENCODINGS.contains(&name.as_str())).then(|| {
        let known = known.join("`, `");
        format!("Vector's `{name}` encoding is not supported by amqp-source; use one of `{known}`")
    })
}
