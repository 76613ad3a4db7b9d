//! The memory that a program may take.

use std::{cell::RefCell, collections::BTreeMap, time::Instant};

use vrl::{
    prelude::{ExpressionError, Note, Span},
    value::Value,
};

use crate::decoder::MAX_DEPTH;

/// The most memory for the values of a program, and for the result of any one call.
pub(super) const MAX_BYTES: usize = 256 << 20;

/// What one value takes in an array or object, with room for the array to grow.
pub(super) const VALUE_BYTES: usize = 2 * size_of::<Value>();

/// VRL's objects are B-trees, whose smallest node has room for eleven members.
pub(super) const OBJECT_BYTES: usize = 11 * (size_of::<String>() + size_of::<Value>());

/// A program may wrap the deepest input in a few more levels, and take them off again.
const MAX_NESTING: usize = 2 * MAX_DEPTH;

/// A limit that a program would pass.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Limit {
    #[error("it would take more than the limit of {} MiB of memory", MAX_BYTES >> 20)]
    Memory,
    #[error("it would take too long on this input")]
    Work,
    #[error("a value is nested more than {MAX_NESTING} deep")]
    Nesting,
    /// The input is at fault, as if it were damaged. The program can catch only this kind.
    #[error("{0}")]
    Input(String),
}

/// What the checks of one run share. VRL gives a function no way to reach its caller's state.
#[derive(Default)]
pub(super) struct Meter {
    /// The memory of the results that closures have handed to their functions.
    pub collected: usize,
    /// The latest left operand of each `*`, by its place in the program.
    pub factors: BTreeMap<usize, Value>,
    pub next_measurement: Option<Instant>,
    /// Why the run was interrupted, unless it ran out of time.
    pub passed: Option<(Limit, Span)>,
}

thread_local! {
    pub(super) static METER: RefCell<Meter> = RefCell::default();
}

impl Limit {
    /// The error of the expression at `span`.
    pub(super) fn raise(self, span: Span) -> ExpressionError {
        if let Self::Input(message) = self {
            // The note marks the cause as ours, which quotes no input.
            let notes = vec![Note::Hint(message.clone())];
            return ExpressionError::Error { message, labels: Vec::new(), notes };
        }
        METER.with_borrow_mut(|meter| meter.passed = Some((self, span)));
        ExpressionError::Interrupted
    }
}

pub(super) fn within_memory(bytes: usize) -> Result<(), Limit> {
    if bytes > MAX_BYTES { Err(Limit::Memory) } else { Ok(()) }
}

/// About how much memory `value` takes. Text counts each time, even if it is shared.
pub(super) fn size(value: &Value) -> Result<usize, Limit> {
    size_at(value, 0)
}

fn size_at(value: &Value, depth: usize) -> Result<usize, Limit> {
    let inner = match value {
        Value::Array(_) | Value::Object(_) if depth == MAX_NESTING => return Err(Limit::Nesting),
        Value::Array(elements) => {
            elements.iter().map(|element| size_at(element, depth + 1)).sum::<Result<_, _>>()?
        }
        Value::Object(members) if !members.is_empty() => {
            let sizes =
                members.iter().map(|(name, value)| Ok(name.len() + size_at(value, depth + 1)?));
            OBJECT_BYTES + sizes.sum::<Result<usize, _>>()?
        }
        other => other.as_bytes().map_or(0, |text| text.len()),
    };
    Ok(VALUE_BYTES + inner)
}
