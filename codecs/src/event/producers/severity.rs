//! The names and numbers that loggers give their levels, on OpenTelemetry's scale from 1 to 24.

use std::{borrow::Cow, fmt};

/// How serious a log is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Severity {
    /// The finest detail.
    Trace,
    /// Detail for a developer.
    Debug,
    /// An ordinary event. It includes syslog's `notice`.
    Info,
    /// A warning.
    Warn,
    /// An error. It includes syslog's `crit` and `alert`.
    Error,
    /// An error that ends the program.
    Fatal,
}

/// A level as its producer names it.
pub(crate) struct Level<'a> {
    pub number: u8,
    #[cfg_attr(not(feature = "otlp"), expect(dead_code))]
    pub name: Cow<'a, str>,
}

/// What a level's number means, which differs from logger to logger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scale {
    Syslog,
    Pino,
    Python,
    Monolog,
    OpenTelemetry,
}

const NAMES: [(&[&str], u8); 9] = [
    (&["info", "information", "informational"], 9),
    (&["warn", "warning"], 13),
    (&["error", "err", "severe", "exception"], 17),
    (&["debug"], 5),
    (&["trace", "verbose"], 1),
    (&["notice"], 10),
    (&["crit", "dpanic"], 18),
    (&["alert"], 19),
    (&["fatal", "critical", "emerg", "emergency", "panic"], 21),
];

impl Severity {
    const ALL: [Self; 6] =
        [Self::Trace, Self::Debug, Self::Info, Self::Warn, Self::Error, Self::Fatal];

    /// `trace`, `debug`, `info`, `warn`, `error` or `fatal`.
    pub fn name(self) -> &'static str {
        ["trace", "debug", "info", "warn", "error", "fatal"][self as usize]
    }

    /// Each severity has four of OpenTelemetry's numbers.
    pub(crate) fn of_number(number: u8) -> Option<Self> {
        Self::ALL.get(usize::from(number.checked_sub(1)? / 4)).copied()
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl<'a> Level<'a> {
    pub(crate) fn named(name: Cow<'a, str>) -> Option<Self> {
        let has_name = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(&name));
        let (_, number) = NAMES.into_iter().find(|(names, _)| has_name(names))?;
        Some(Self { number, name })
    }

    /// A custom level counts as the one below it.
    #[rustfmt::skip]
    pub(crate) fn numbered(level: i64, scale: Scale) -> Option<Self> {
        // Each name follows its lowest number, and the empty one follows the highest.
        let steps: &[(i64, &str)] = match scale {
            Scale::Syslog => &[
                (0, "emerg"), (1, "alert"), (2, "crit"), (3, "err"), (4, "warning"), (5, "notice"),
                (6, "info"), (7, "debug"), (8, ""),
            ],
            Scale::Pino => &[
                (10, "trace"), (20, "debug"), (30, "info"), (40, "warn"), (50, "error"),
                (60, "fatal"), (70, ""),
            ],
            Scale::Python => &[
                (10, "DEBUG"), (20, "INFO"), (30, "WARNING"), (40, "ERROR"), (50, "CRITICAL"),
                (60, ""),
            ],
            Scale::Monolog => &[
                (100, "debug"), (200, "info"), (250, "notice"), (300, "warning"), (400, "error"),
                (500, "crit"), (550, "alert"), (600, "emergency"), (601, ""),
            ],
            Scale::OpenTelemetry => {
                let number = level.try_into().ok()?;
                return Some(Self { number, name: Severity::of_number(number)?.name().into() });
            }
        };
        Self::named(steps.iter().rfind(|(lowest, _)| *lowest <= level)?.1.into())
    }
}
