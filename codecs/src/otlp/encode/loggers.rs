//! The fields in which loggers write a record's text, time, level, service, host and trace.

use std::sync::LazyLock;

use Role::{Body, Host, Level, PythonLevel, Service, SpanId, Time, TraceId};

/// What a field says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Body,
    Time,
    /// A level's name, or its number for syslog (0 to 7) or for pino and bunyan (10 to 60).
    Level,
    /// A level's number for Python, whose 10 to 50 mean other levels than pino's.
    PythonLevel,
    Service,
    Host,
    TraceId,
    SpanId,
}

pub(super) struct Logger {
    #[cfg_attr(not(test), expect(dead_code, reason = "it names the row, here and in the docs"))]
    name: &'static str,
    /// The row applies only to a log that has all these fields.
    pub marks: &'static [&'static str],
    /// A name with a dot may also be a field inside an object.
    fields: &'static [(Role, &'static str)],
}

/// Where several fields could have a role, the first in this table whose value fits gets it.
/// The manual has the same table, and a test keeps the two alike.
#[rustfmt::skip]
const LOGGERS: &[Logger] = &[
    Logger { name: "OpenTelemetry's names", marks: &[], fields: &[
        (Body, "message"), (Time, "timestamp"), (Level, "severity_text"), (Service, "service.name"),
        (Host, "host.name"), (TraceId, "trace_id"), (SpanId, "span_id"),
    ] },
    Logger { name: "Logstash, ECS", marks: &[], fields: &[
        (Body, "message"), (Time, "@timestamp"), (Level, "log.level"), (Service, "service.name"),
        (Service, "service"), (Host, "host.name"), (Host, "host.hostname"), (Host, "host"),
        (TraceId, "trace.id"), (SpanId, "span.id"),
    ] },
    Logger { name: "Python's logging", marks: &[], fields: &[
        (Body, "message"), (Body, "msg"), (Level, "levelname"), (PythonLevel, "levelno"),
    ] },
    Logger { name: "Serilog's compact form", marks: &[], fields: &[
        (Body, "@m"), (Body, "@mt"), (Time, "@t"), (Level, "@l"), (Service, "Application"),
        (Host, "MachineName"), (TraceId, "@tr"), (SpanId, "@sp"),
    ] },
    Logger { name: "pino, bunyan", marks: &[], fields: &[
        (Body, "msg"), (Time, "time"), (Level, "level"), (Host, "hostname"),
    ] },
    Logger { name: "pino, bunyan", marks: &["pid", "hostname"], fields: &[(Service, "name")] },
    Logger { name: "zap", marks: &[], fields: &[(Body, "msg"), (Time, "ts"), (Level, "level")] },
    Logger { name: "logrus", marks: &[], fields: &[(Body, "msg"), (Time, "time"), (Level, "level")] },
    Logger { name: "GELF", marks: &[], fields: &[
        (Body, "message"), (Body, "short_message"), (Time, "timestamp"), (Level, "level"),
        (Service, "_service"), (Host, "host"),
    ] },
    Logger { name: "syslog", marks: &[], fields: &[
        (Body, "message"), (Time, "timestamp"), (Level, "severity"), (Service, "appname"),
        (Host, "hostname"),
    ] },
    Logger { name: "Fluentd", marks: &[], fields: &[
        (Body, "message"), (Body, "log"), (Time, "time"), (Service, "ident"), (Host, "host"),
    ] },
    Logger { name: "Python's logging", marks: &["levelname"], fields: &[(Time, "created")] },
    Logger { name: "Python's logging", marks: &["levelno"], fields: &[(Time, "created")] },
    Logger { name: "Python's logging", marks: &[], fields: &[(Time, "asctime")] },
];

/// A top-level name under which a role may be found.
pub(super) struct Candidate {
    name: &'static str,
    /// The field inside that object, for a name that has a dot in the table.
    pub inner: Option<&'static str>,
    pub role: Role,
    pub logger: &'static Logger,
    /// The place in the table.
    pub rank: usize,
}

/// The candidates, by a digest of their names that rules out most other names at once.
static CANDIDATES: LazyLock<[Vec<Candidate>; 256]> = LazyLock::new(|| {
    let mut buckets = [const { Vec::<Candidate>::new() }; 256];
    let all = LOGGERS.iter().flat_map(|logger| logger.fields.iter().map(move |it| (logger, *it)));
    for (rank, (logger, (role, path))) in all.enumerate() {
        let nested = path.split_once('.').map(|(outer, inner)| (outer, Some(inner)));
        for (name, inner) in [(path, None)].into_iter().chain(nested) {
            let bucket = &mut buckets[digest(name)];
            let covers = |earlier: &Candidate| {
                (earlier.name, earlier.inner) == (name, inner) && earlier.logger.marks.is_empty()
            };
            if !bucket.iter().any(covers) {
                bucket.push(Candidate { name, inner, role, logger, rank });
            }
        }
    }
    buckets
});

/// The roles that a top-level field with this name may have.
#[inline]
pub(super) fn candidates(name: &str) -> impl Iterator<Item = &'static Candidate> {
    CANDIDATES[digest(name)].iter().filter(move |candidate| candidate.name == name)
}

#[inline]
fn digest(name: &str) -> usize {
    (name.len() * 37 + name.bytes().next().map_or(0, usize::from)) % 256
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_the_same_table() {
        let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/otlp.md");
        let manual = std::fs::read_to_string(manual).unwrap();
        let columns: [&[Role]; 6] =
            [&[Body], &[Time], &[Level, PythonLevel], &[Service], &[Host], &[TraceId, SpanId]];
        let row = |logger: &Logger| {
            let quoted = |name: &&str| format!("`{name}`");
            let mut row = format!("| {}", logger.name);
            if !logger.marks.is_empty() {
                row += &format!(
                    ", with {}",
                    Vec::from_iter(logger.marks.iter().map(quoted)).join(" and ")
                );
            }
            for roles in columns {
                let fields = logger.fields.iter().filter(|(role, _)| roles.contains(role));
                row += &format!(
                    " | {}",
                    Vec::from_iter(fields.map(|(_, name)| quoted(name))).join(", ")
                );
            }
            row + " |\n"
        };
        let table = String::from_iter(LOGGERS.iter().map(row));
        assert!(manual.contains(&format!("| --- |\n{table}\n")), "docs/otlp.md needs:\n{table}");
    }
}
