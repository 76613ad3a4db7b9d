//! Why a run failed, in words that quote none of its input.
//!
//! VRL's own messages often quote the value at fault, and that may be the very secret that the
//! program was to remove. These reach the log, so they are built from the program's text alone.

use std::{collections::HashMap, fmt, sync::LazyLock};

use vrl::prelude::{ExpressionError, Note, Span};

use super::{budget::Limit, compile::place, groks};

const TYPES: [&str; 10] = [
    "array",
    "boolean",
    "float",
    "integer",
    "null",
    "object",
    "regex",
    "string",
    "timestamp",
    "undefined",
];

/// What each function's documentation says can go wrong.
static REASONS: LazyLock<HashMap<&str, &[&str]>> = LazyLock::new(|| {
    vrl::stdlib::all().iter().map(|it| (it.identifier(), it.internal_failure_reasons())).collect()
});

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("the VRL program failed at {place}: {cause}")]
    At { place: String, cause: String },
    #[error("the VRL program failed: VRL panicked")]
    Panicked,
    #[error("the VRL program was not run on this event: {0}")]
    Input(Limit),
    #[error("the VRL program must leave a metric or a trace as an object")]
    NoObject,
    #[error("the VRL program made what a metric cannot hold: {0}")]
    Metric(&'static str),
}

impl Failure {
    pub(super) fn at(source: &str, span: Span, cause: impl fmt::Display) -> Self {
        let cause = match function_at(source, span) {
            Some((name, _)) => format!("{name}: {cause}"),
            None => cause.to_string(),
        };
        Self::At { place: place(source, span.start()), cause }
    }

    pub(super) fn of(source: &str, error: &ExpressionError) -> Self {
        let (labels, notes) = match error {
            ExpressionError::Error { labels, notes, .. } => (&labels[..], &notes[..]),
            // The program chose this message itself.
            ExpressionError::Abort { span, .. } => return Self::at(source, *span, error),
            _ => Default::default(),
        };
        // Each call that the error passed through has added a label, the innermost first.
        let call = labels.iter().find_map(|label| Some((label, function_at(source, label.span)?)));
        let Some((label, (name, reasons))) = call else {
            return Self::at(source, Span::default(), "an operator cannot take its values");
        };
        let own = notes.iter().find_map(|note| match note {
            Note::Hint(cause) => Some(cause.clone()),
            _ => None,
        });
        let cause = own.or_else(|| wrong_type(&label.message)).unwrap_or_else(|| match reasons {
            // Its documentation has only what goes wrong at compile time.
            _ if name == groks::FUNCTION => "no pattern matches".into(),
            _ if name.starts_with("assert") => "the assertion is false".into(),
            [] => "it cannot take its arguments".into(),
            reasons => format!("possible causes: {}", reasons.join(" ")),
        });
        Self::at(source, label.span, cause)
    }
}

/// The name and the documented failures of the function that is called at `span`.
fn function_at(source: &str, span: Span) -> Option<(&'static str, &'static [&'static str])> {
    let (name, _) = source.get(span.range())?.split_once(['!', '('])?;
    REASONS.get_key_value(name).map(|(name, reasons)| (*name, *reasons))
}

/// VRL's `expected string, got integer`. It describes an object by its names, which are left out.
fn wrong_type(message: &str) -> Option<String> {
    let (expected, got) = message.strip_prefix("expected ")?.split_once(", got ")?;
    let plain = |kind: &str| match kind.as_bytes() {
        [b'{', ..] => Some("object".to_owned()),
        [b'[', ..] => Some("array".to_owned()),
        _ => {
            let mut words = kind.split([',', ' ']).filter(|word| !["", "or"].contains(word));
            words.all(|word| TYPES.contains(&word)).then(|| kind.to_owned())
        }
    };
    Some(format!("expected {}, got {}", plain(expected)?, plain(got)?))
}
