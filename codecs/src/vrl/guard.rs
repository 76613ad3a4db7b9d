//! Puts a check in front of a function of VRL's library.

use vrl::{
    compiler::{Program, runtime::Runtime},
    prelude::*,
};

use super::{groks, limits, target};

/// Looks at a call's arguments, by name, before the function does.
pub(super) type Check = fn(&ObjectMap) -> Result<(), String>;

/// Returns `function` as it is, unless it needs a guard.
pub(super) fn wrap(function: Box<dyn Function>) -> Box<dyn Function> {
    let check = limits::check_for(function.identifier());
    let needs_guard = check.is_some() || function.identifier() == groks::FUNCTION;
    if needs_guard { Box::new(Guarded { function, check }) } else { function }
}

#[derive(Debug)]
struct Guarded {
    function: Box<dyn Function>,
    check: Option<Check>,
}

/// Evaluates each argument once, checks them, and then runs the real function on their values.
#[derive(Clone, Debug)]
struct CheckedCall {
    arguments: Vec<(&'static str, Box<dyn Expression>)>,
    check: Check,
    /// `name!(keyword: .keyword, ..)`. VRL has no other way to call a function with values.
    call: Program,
    /// The call as the user wrote it, which has its type.
    unchecked: Box<dyn Expression>,
}

impl Function for Guarded {
    fn identifier(&self) -> &'static str {
        self.function.identifier()
    }

    fn description(&self) -> &'static str {
        self.function.description()
    }

    fn category(&self) -> &'static str {
        self.function.category()
    }

    fn return_kind(&self) -> u16 {
        self.function.return_kind()
    }

    fn examples(&self) -> &'static [Example] {
        self.function.examples()
    }

    fn parameters(&self) -> &'static [Parameter] {
        self.function.parameters()
    }

    fn compile(
        &self,
        state: &TypeState,
        context: &mut FunctionCompileContext,
        list: ArgumentList,
    ) -> Compiled {
        if self.identifier() == groks::FUNCTION {
            groks::check_arguments(&list, state)?;
        }
        let unchecked = self.function.compile(state, context, list.clone())?;
        let Some(check) = self.check else {
            return Ok(unchecked);
        };
        let keywords = self.parameters().iter().map(|parameter| parameter.keyword);
        let arguments: Vec<_> = keywords.filter_map(|it| Some((it, list.optional(it)?))).collect();
        let passed: Vec<_> = arguments.iter().map(|(it, _)| format!("{it}: .{it}")).collect();
        let source = format!("{}!({})", self.identifier(), passed.join(", "));
        let call = vrl::compiler::compile(&source, &vrl::stdlib::all())
            .expect("a guarded function takes any expression as an argument")
            .program;
        Ok(Box::new(CheckedCall { arguments, check, call, unchecked }))
    }
}

impl Expression for CheckedCall {
    fn resolve(&self, context: &mut Context) -> Resolved {
        let mut values = ObjectMap::new();
        for (keyword, argument) in &self.arguments {
            values.insert((*keyword).into(), argument.resolve(context)?);
        }
        (self.check)(&values)?;
        let outcome =
            Runtime::default().resolve(&mut target(values), &self.call, context.timezone());
        outcome.map_err(|error| {
            // The caller names the function and its place again.
            let message = error.to_string();
            message.split_once("): ").map_or(message.as_str(), |(_, cause)| cause).into()
        })
    }

    fn type_info(&self, state: &TypeState) -> TypeInfo {
        self.unchecked.type_info(state)
    }
}
