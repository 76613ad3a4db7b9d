//! Functions that check a program's memory from inside it. [`instrument`](super::instrument) adds
//! the calls. Their names have spaces, so no program can call them itself.

use std::time::Instant;

use vrl::{parser::ast::Ident, path::OwnedTargetPath, prelude::*};

use super::budget::{Limit, METER, size, within_memory};

/// After measuring, a loop runs this many times as long before it is measured again. Memory grows
/// by copying, which is slower than measuring, so it can grow only a few times over meanwhile.
const MEASUREMENT_GAP: u32 = 3;

#[derive(Clone, Copy, Debug)]
pub(super) enum Probe {
    /// Starts each turn of a loop, and measures the event and all variables.
    Turn,
    /// Takes a closure's result, which its function keeps where no variable shows it.
    Collect,
    /// These take the operands of `*`, which repeats text.
    LeftFactor,
    RightFactor,
}

/// The names of all the variables in a program.
pub(super) struct Variables(pub Vec<Ident>);

#[derive(Clone, Debug)]
struct ProbeCall {
    probe: Probe,
    value: Box<dyn Expression>,
    variables: Vec<Ident>,
    span: Span,
}

impl Probe {
    pub(super) const ALL: [Self; 4] =
        [Self::Turn, Self::Collect, Self::LeftFactor, Self::RightFactor];
}

impl Function for Probe {
    fn identifier(&self) -> &'static str {
        match self {
            Self::Turn => "probe turn",
            Self::Collect => "probe collect",
            Self::LeftFactor => "probe left factor",
            Self::RightFactor => "probe right factor",
        }
    }

    fn description(&self) -> &'static str {
        "Checks the program's memory, and returns `value`."
    }

    fn category(&self) -> &'static str {
        "Debug"
    }

    fn return_kind(&self) -> u16 {
        kind::ANY
    }

    fn examples(&self) -> &'static [Example] {
        &[]
    }

    fn parameters(&self) -> &'static [Parameter] {
        const PARAMETERS: &[Parameter] = &[Parameter::required("value", kind::ANY, "Any value.")];
        PARAMETERS
    }

    fn compile(
        &self,
        _state: &TypeState,
        context: &mut FunctionCompileContext,
        list: ArgumentList,
    ) -> Compiled {
        let variables = context.get_external_context::<Variables>();
        Ok(Box::new(ProbeCall {
            probe: *self,
            value: list.required("value"),
            variables: variables.map(|variables| variables.0.clone()).unwrap_or_default(),
            span: context.span(),
        }))
    }
}

impl Expression for ProbeCall {
    fn resolve(&self, context: &mut Context) -> Resolved {
        let value = self.value.resolve(context)?;
        let verdict = METER.with_borrow_mut(|meter| match self.probe {
            Probe::Turn => {
                let start = Instant::now();
                if meter.next_measurement.is_some_and(|next| start < next) {
                    return Ok(());
                }
                let bytes = self.measure(context)?;
                meter.next_measurement = Some(start + start.elapsed() * (MEASUREMENT_GAP + 1));
                within_memory(bytes + meter.collected)
            }
            Probe::Collect => {
                meter.collected += size(&value)?;
                within_memory(meter.collected)
            }
            Probe::LeftFactor => {
                meter.factors.push(value.clone());
                Ok(())
            }
            Probe::RightFactor => {
                let left = meter.factors.pop().unwrap_or(Value::Null);
                within_memory(repeated_size(&left, &value).max(repeated_size(&value, &left)))
            }
        });
        verdict.map(|()| value).map_err(|limit| limit.interrupt(self.span))
    }

    fn resolve_constant(&self, state: &TypeState) -> Option<Value> {
        self.value.resolve_constant(state)
    }

    fn type_info(&self, state: &TypeState) -> TypeInfo {
        self.value.type_info(state)
    }
}

impl ProbeCall {
    fn measure(&self, context: &Context) -> Result<usize, Limit> {
        let roots = [OwnedTargetPath::event_root(), OwnedTargetPath::metadata_root()];
        let roots = roots.iter().filter_map(|root| context.target().target_get(root).ok()?);
        let variables = self.variables.iter().filter_map(|name| context.state().variable(name));
        roots.chain(variables).map(size).sum()
    }
}

fn repeated_size(text: &Value, times: &Value) -> usize {
    let times = times.as_integer().and_then(|times| usize::try_from(times).ok()).unwrap_or(0);
    text.as_bytes().map_or(0, |text| text.len().saturating_mul(times))
}
