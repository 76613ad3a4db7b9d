//! The fields in which producers write a log's text, time, level, service, host and trace.
//!
//! A new producer is a row here and a line in `samples.jsonl`. A test makes the manual's table of it.

pub(super) mod index;
mod likely;
pub(super) mod severity;

use crate::event::LogPart;
use Role::*;
use severity::Scale::{self, Monolog, OpenTelemetry, Pino, Python, Syslog};

/// What a field says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Message,
    Time,
    /// A time that is in UTC, though it does not say so.
    UtcTime,
    /// A level's name, such as `error`.
    Level,
    LevelNumber(Scale),
    /// A log that has this field and states no level has this one.
    DefaultLevel(&'static str),
    Service,
    Host,
    TraceId,
    SpanId,
}

pub(crate) struct Producer {
    pub name: &'static str,
    /// The row applies only to a log that has all these fields.
    pub marks: &'static [&'static str],
    /// A path of two names is a field with a dot in its name, or a member of an object.
    pub fields: &'static [(Role, &'static str)],
    pub headers: Headers,
    /// The names for the elements of its body, if that is an array which stands for one log.
    pub elements: &'static [&'static str],
}

/// The headers that become a log's fields.
pub(crate) enum Headers {
    None,
    /// These headers or properties, if the row's marks are among the headers.
    Named(&'static [&'static str]),
    /// Those with one of the `prefixes` go in `object` without it, if `mark` is among them.
    Prefixed {
        prefixes: &'static [&'static str],
        /// If there are any of these, no other name counts.
        only: &'static [&'static str],
        mark: &'static str,
        object: &'static str,
    },
}

const fn row(
    name: &'static str,
    marks: &'static [&'static str],
    fields: &'static [(Role, &'static str)],
) -> Producer {
    Producer { name, marks, fields, headers: Headers::None, elements: &[] }
}

/// Where several fields could give a part, the first in this table whose value suits it does.
/// A row with no marks may have only names that explain themselves.
#[rustfmt::skip]
pub(crate) const PRODUCERS: &[Producer] = &[
    Producer {
        headers: Headers::Prefixed { prefixes: &["cloudEvents_", "cloudEvents:", "ce-", "ce_"], only: &[], mark: "specversion", object: "cloudevent" },
        ..row("CloudEvents, binary", &[], &[(Time, "cloudevent.time")])
    },
    Producer {
        headers: Headers::Prefixed {
            prefixes: &[""], only: &["specversion", "id", "source", "type", "subject", "time", "dataschema"],
            mark: "specversion", object: "cloudevent",
        },
        ..row("CloudEvents from Knative", &[], &[(Time, "cloudevent.time")])
    },
    row("OpenTelemetry", &[], &[
        (Message, "message"), (Time, "timestamp"), (Level, "severity_text"),
        (LevelNumber(OpenTelemetry), "severity_number"), (Service, "service.name"), (Service, r#"resources."service.name""#),
        (Host, "host.name"), (Host, r#"resources."host.name""#), (TraceId, "trace_id"), (SpanId, "span_id"),
    ]),
    row("Logstash, ECS", &[], &[
        (Message, "message"), (Time, "@timestamp"), (Level, "log.level"), (Service, "service"),
        (Host, "host.hostname"), (Host, "host"), (TraceId, "trace.id"), (SpanId, "span.id"),
    ]),
    row("Python's logging", &[], &[
        (Message, "message"), (Message, "msg"), (Level, "levelname"), (LevelNumber(Python), "levelno"),
    ]),
    row("Serilog's compact form", &[], &[
        (Message, "@m"), (Message, "@mt"), (Time, "@t"), (Level, "@l"), (Service, "Application"),
        (Host, "MachineName"), (TraceId, "@tr"), (SpanId, "@sp"),
    ]),
    row("zap, logrus, slog", &[], &[
        (Message, "msg"), (Time, "time"), (Time, "ts"), (Level, "level"), (Host, "hostname"),
    ]),
    row("pino", &["time", "msg"], &[(LevelNumber(Pino), "level")]),
    row("pino, bunyan", &["level", "pid", "hostname"], &[(LevelNumber(Pino), "level"), (Service, "name")]),
    row("GELF", &["short_message"], &[
        (Message, "short_message"), (LevelNumber(Syslog), "level"), (Service, "_service"),
    ]),
    row("syslog", &[], &[(Level, "severity"), (Service, "appname"), (Host, "hostname")]),
    row("Logstash's syslog input", &["facility"], &[(LevelNumber(Syslog), "severity"), (Service, "program")]),
    row("Fluentd", &[], &[(Message, "log"), (Time, "time"), (Service, "ident"), (Host, "host")]),
    row("Serilog's long form, .NET", &[], &[
        (Message, "RenderedMessage"), (Message, "Message"), (Message, "MessageTemplate"), (Time, "Timestamp"),
        (Level, "Level"), (Level, "LogLevel"), (Service, "Properties.Application"),
        (Host, "Properties.MachineName"), (TraceId, "TraceId"), (SpanId, "SpanId"),
    ]),
    row("NLog, Logstash's old names", &[], &[
        (Message, "@message"), (Time, "@timestamp"), (Level, "level"), (Level, "@fields.level"),
        (Level, "@fields.levelname"), (Host, "@source_host"),
    ]),
    row("Monolog", &["level_name"], &[
        (Time, "datetime"), (LevelNumber(Monolog), "level"), (Level, "level_name"),
    ]),
    row("structlog", &["level", "timestamp"], &[(Message, "event")]),
    row("rsyslog", &["timereported"], &[(Time, "timereported"), (Level, "priority"), (Host, "fromhost")]),
    row("OpenStack", &["publisher_id", "event_type"], &[
        (Message, "event_type"), (UtcTime, "timestamp"), (Level, "priority"), (Service, "publisher_id"),
    ]),
    row("OpenStack's `messagingv2`", &["oslo.version"], &[
        (Message, r#""oslo.message".event_type"#), (UtcTime, r#""oslo.message".timestamp"#),
        (Level, r#""oslo.message".priority"#), (Service, r#""oslo.message".publisher_id"#),
    ]),
    row("CloudEvents, structured", &["specversion"], &[
        (Message, "data.message"), (Message, "data.msg"), (Time, "time"), (Level, "data.level"),
        (Level, "data.severity"), (Service, "data.service"), (Host, "data.host"),
    ]),
    Producer {
        headers: Headers::Named(&["MESSAGE", "DATE", "FACILITY", "PRIORITY", "HOST", "PROGRAM", "PID"]),
        ..row("syslog-ng", &["MESSAGE", "FACILITY", "PRIORITY"], &[
            (Message, "MESSAGE"), (Time, "DATE"), (Level, "PRIORITY"), (Service, "PROGRAM"), (Host, "HOST"),
        ])
    },
    Producer {
        headers: Headers::Named(&["level", "categoryName", "thread", "location", "app_id"]),
        ..row("Spring's `AmqpAppender`", &["level", "categoryName"], &[(Level, "level"), (Service, "app_id")])
    },
    // `argsrepr` and `kwargsrepr` stay out, since they repeat what a program may remove from the body.
    Producer {
        headers: Headers::Named(&["task", "id", "lang", "root_id", "parent_id", "group", "retries", "eta", "expires", "origin"]),
        elements: &["args", "kwargs", "embed"],
        ..row("Celery's tasks", &["task", "id", "lang"], &[(Message, "task")])
    },
    row("Python's logging", &["levelname"], &[(Time, "created")]),
    row("Python's logging", &["levelno"], &[(Time, "created")]),
    row("Python's logging", &[], &[(Time, "asctime")]),
    row("Serilog's compact form", &[], &[(DefaultLevel("Information"), "@t")]),
];

impl Role {
    pub(crate) fn part(self) -> LogPart {
        match self {
            Message => LogPart::Message,
            Time | UtcTime => LogPart::Timestamp,
            Level | LevelNumber(_) | DefaultLevel(_) => LogPart::Severity,
            Service => LogPart::Service,
            Host => LogPart::Host,
            TraceId => LogPart::TraceId,
            SpanId => LogPart::SpanId,
        }
    }
}
