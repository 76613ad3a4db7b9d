//! OpenTelemetry's severity for the names and numbers that loggers give their levels.

use opentelemetry_proto::tonic::logs::v1::SeverityNumber::{
    self, Debug, Error, Error2, Error3, Fatal, Info, Info2, Trace, Unspecified, Warn,
};

const NAMES: [(&[&str], SeverityNumber); 9] = [
    (&["info", "information", "informational"], Info),
    (&["warn", "warning"], Warn),
    (&["error", "err", "severe"], Error),
    (&["debug"], Debug),
    (&["trace", "verbose"], Trace),
    (&["notice"], Info2),
    (&["crit", "critical", "dpanic"], Error2),
    (&["alert"], Error3),
    (&["fatal", "emerg", "emergency", "panic"], Fatal),
];

const SYSLOG: [&str; 8] = ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"];

/// For 10, 20 and so on. A custom level counts as the one below it.
const PINO: [&str; 6] = ["trace", "debug", "info", "warn", "error", "fatal"];
const PYTHON: [&str; 5] = ["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"];

pub(super) fn of_name(name: &str) -> SeverityNumber {
    // Python's highest level has the name of a middling one of syslog's, but in capitals.
    if name == "CRITICAL" {
        return Fatal;
    }
    let has_name = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    NAMES.into_iter().find(|(names, _)| has_name(names)).map_or(Unspecified, |(_, number)| number)
}

/// The name of a level of syslog, pino or bunyan, whose numbers do not overlap.
pub(super) fn name_of_number(level: i64) -> Option<&'static str> {
    SYSLOG.get(usize::try_from(level).ok()?).copied().or_else(|| by_tens(&PINO, level))
}

pub(super) fn name_of_python_number(level: i64) -> Option<&'static str> {
    by_tens(&PYTHON, level)
}

fn by_tens(names: &[&'static str], level: i64) -> Option<&'static str> {
    names.get(usize::try_from(level / 10 - 1).ok()?).copied()
}
