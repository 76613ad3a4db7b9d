//! A function that checks a program's memory from inside it. [`instrument`](super::instrument) adds
//! the calls, as `NAME(role) -> || { expression }`. Only a closure can hold any expression, even one
//! that fails.

use std::time::Instant;

use vrl::{parser::ast::Ident, path::OwnedTargetPath, prelude::*};

use super::budget::{Limit, METER, size, within_memory};

/// It has a space, so no program can call it itself.
pub(super) const NAME: &str = "memory check";

/// After measuring, a loop runs this many times as long before it is measured again. Memory grows
/// by copying, which is slower than measuring, so it can grow only a few times over meanwhile.
const MEASUREMENT_GAP: u32 = 3;

#[derive(Clone, Copy, Debug)]
pub(super) enum Role {
    /// Starts each turn of a loop, and measures the event and all variables.
    Turn,
    /// Takes a closure's result, which its function keeps where no variable shows it.
    Collect,
    /// These take the operands of `*`, which repeats text. They stand at the operator's place.
    LeftFactor,
    RightFactor,
}

/// The names of all the variables in a program.
pub(super) struct Variables(pub Vec<Ident>);

#[derive(Debug)]
pub(super) struct MemoryCheck;

#[derive(Clone, Debug)]
struct Call {
    role: Role,
    block: expression::Block,
    variables: Vec<Ident>,
    span: Span,
}

impl Function for MemoryCheck {
    fn identifier(&self) -> &'static str {
        NAME
    }

    fn description(&self) -> &'static str {
        "Checks the program's memory, and returns what its closure does."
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
        const PARAMETERS: &[Parameter] = &[Parameter::required("role", kind::INTEGER, "A `Role`.")];
        PARAMETERS
    }

    fn closure(&self) -> Option<closure::Definition> {
        let input = closure::Input {
            parameter_keyword: "role",
            kind: Kind::integer(),
            variables: Vec::new(),
            output: closure::Output::Kind(Kind::any()),
            example: example! { title: "", source: "", result: Ok("") },
        };
        Some(closure::Definition { inputs: vec![input], is_iterator: false, supports_break: false })
    }

    fn compile(
        &self,
        state: &TypeState,
        context: &mut FunctionCompileContext,
        list: ArgumentList,
    ) -> Compiled {
        let role = list.required_literal("role", state)?.as_integer().unwrap_or_default();
        let variables = context.get_external_context::<Variables>();
        Ok(Box::new(Call {
            role: [Role::Turn, Role::Collect, Role::LeftFactor, Role::RightFactor][role as usize],
            block: list.required_closure()?.block,
            variables: variables.map(|variables| variables.0.clone()).unwrap_or_default(),
            span: context.span(),
        }))
    }
}

impl Expression for Call {
    fn resolve(&self, context: &mut Context) -> Resolved {
        // VRL would turn a `return` that passes through this function into an error.
        let value = match (self.block.resolve(context), self.role) {
            (Err(ExpressionError::Return { value, .. }), Role::Collect) => value,
            (result, _) => result?,
        };
        let checked = METER.with_borrow_mut(|meter| match self.role {
            Role::Turn => {
                let start = Instant::now();
                if meter.next_measurement.is_some_and(|next| start < next) {
                    return Ok(());
                }
                let bytes = self.measure(context)?;
                meter.next_measurement = Some(start + start.elapsed() * (MEASUREMENT_GAP + 1));
                within_memory(bytes + meter.collected)
            }
            Role::Collect => {
                meter.collected += size(&value)?;
                within_memory(meter.collected)
            }
            Role::LeftFactor => {
                meter.factors.insert(self.span.start(), value.clone());
                Ok(())
            }
            Role::RightFactor => {
                let left = meter.factors.remove(&self.span.start()).unwrap_or(Value::Null);
                within_memory(repeated_size(&left, &value).max(repeated_size(&value, &left)))
            }
        });
        checked.map(|()| value).map_err(|limit| limit.raise(self.span))
    }

    fn resolve_constant(&self, state: &TypeState) -> Option<Value> {
        match &self.block.exprs()[..] {
            [only] => only.resolve_constant(state),
            _ => None,
        }
    }

    fn type_info(&self, state: &TypeState) -> TypeInfo {
        self.block.type_info(state)
    }
}

impl Call {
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
