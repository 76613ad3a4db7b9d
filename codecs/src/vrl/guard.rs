//! Puts checks in front of a function of VRL's library.

use std::sync::Arc;

use vrl::{
    compiler::{CompileConfig, Compiler, Program, TargetValue, state::RuntimeState},
    parser::ast::{self, Node},
    path::{OwnedTargetPath, OwnedValuePath, PathPrefix},
    prelude::*,
    value::Secrets,
};

use super::{
    budget::{Limit, size, within_memory},
    costs::{self, Check},
    groks, instrument,
};

/// The parameters of guarded functions that VRL takes only as literals.
const LITERALS: [(&str, &str); 3] =
    [("flatten", "except"), ("parse_grok", "pattern"), ("parse_key_value", "whitespace")];

const UNNEST: &str = "unnest";

/// Returns `function` as it is, unless it needs a guard.
pub(super) fn wrap(function: Box<dyn Function>) -> Box<dyn Function> {
    let name = function.identifier();
    let check = costs::check_for(name);
    let is_special = [groks::ONE_PATTERN, groks::FUNCTION, UNNEST].contains(&name);
    if is_special || check.is_some() {
        return Box::new(Guarded { function, check });
    }
    function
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
    check: Option<Check>,
    /// `name!(keyword: del(.keyword), ..)`. VRL has no other way to call a function with values.
    call: Program,
    /// The call as the user wrote it, which has its type. It holds the arguments again, so a copy of
    /// it in each clone would double the size at each level of nesting.
    unchecked: Arc<dyn Expression>,
    span: Span,
}

/// `unnest` takes a path and not a value, and copies the path's root once for each element.
#[derive(Clone, Debug)]
struct CheckedUnnest {
    path: expression::Query,
    unchecked: Box<dyn Expression>,
    span: Span,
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
        let (name, span) = (self.identifier(), context.span());
        if name == groks::FUNCTION {
            groks::check_arguments(&list, state)?;
            return self.function.compile(state, context, list);
        }
        let unchecked = self.function.compile(state, context, list.clone())?;
        if name == UNNEST {
            return Ok(Box::new(CheckedUnnest {
                path: list.required_query("path")?,
                unchecked,
                span,
            }));
        }
        let keywords = self.parameters().iter().map(|parameter| parameter.keyword);
        let arguments: Vec<_> = keywords.filter_map(|it| Some((it, list.optional(it)?))).collect();
        let passed = arguments.iter().map(|&(keyword, ref argument)| {
            let is_literal = LITERALS.contains(&(name, keyword));
            let passed = match argument.resolve_constant(state).filter(|_| is_literal) {
                Some(pattern) if name == groks::ONE_PATTERN => literal(&groks::bounded(&pattern)),
                Some(constant) => literal(&constant),
                None => take_field(keyword),
            };
            (keyword, passed)
        });
        let call = ast::RootExpr::Expr(instrument::call(name, true, span, passed, None));
        let call = ast::Program(vec![Node::new(span, call)]);
        let (state, config) = (TypeState::default(), CompileConfig::default());
        let call = Compiler::compile(&vrl::stdlib::all(), call, &state, config).map_err(|_| {
            let error = "the call cannot be checked against the limits";
            function::Error::InvalidArgument { keyword: "value", value: Value::Null, error }
        })?;
        Ok(Box::new(CheckedCall {
            arguments,
            check: self.check,
            call: call.program,
            unchecked: unchecked.into(),
            span,
        }))
    }
}

/// `del(.name)`, which moves the value where `.name` would copy it.
fn take_field(name: &str) -> Node<ast::Expr> {
    let span = Span::default();
    let query = ast::Query {
        target: Node::new(span, ast::QueryTarget::External(PathPrefix::Event)),
        path: Node::new(span, OwnedValuePath::single_field(name)),
    };
    let query = Node::new(span, ast::Expr::Query(Node::new(span, query)));
    instrument::call("del", false, span, [("target", query)], None)
}

/// `value` is text, or an array of texts.
fn literal(value: &Value) -> Node<ast::Expr> {
    let span = Span::default();
    let Some(elements) = value.as_array() else {
        let text = value.to_str_lossy().unwrap_or_default();
        return instrument::literal(span, ast::Literal::RawString(text.into()));
    };
    let array = ast::Container::Array(Node::new(span, elements.iter().map(literal).collect()));
    Node::new(span, ast::Expr::Container(Node::new(span, array)))
}

impl Expression for CheckedCall {
    fn resolve(&self, context: &mut Context) -> Resolved {
        let mut values = ObjectMap::new();
        for (keyword, argument) in &self.arguments {
            values.insert((*keyword).into(), argument.resolve(context)?);
        }
        self.check
            .map_or(Ok(()), |check| check(&values))
            .map_err(|limit| limit.raise(self.span))?;
        let mut target =
            TargetValue { value: values.into(), metadata: Value::Null, secrets: Secrets::new() };
        let mut state = RuntimeState::default();
        let outcome =
            self.call.resolve(&mut Context::new(&mut target, &mut state, context.timezone()));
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

impl CheckedUnnest {
    fn check(&self, root: &Value) -> Result<(), Limit> {
        let Some(array @ Value::Array(elements)) = root.get(self.path.path()) else {
            return Ok(());
        };
        within_memory((size(root)? - size(array)?).saturating_mul(elements.len()))
    }
}

impl Expression for CheckedUnnest {
    fn resolve(&self, context: &mut Context) -> Resolved {
        let computed = self.path.expression_target().map(|it| it.resolve(context)).transpose()?;
        let root = match (self.path.external_path(), self.path.variable_ident()) {
            (Some(path), _) => {
                context.target().target_get(&OwnedTargetPath::root(path.prefix)).ok().flatten()
            }
            (_, Some(name)) => context.state().variable(name),
            _ => computed.as_ref(),
        };
        root.map_or(Ok(()), |root| self.check(root)).map_err(|limit| limit.raise(self.span))?;
        let Some(mut root) = computed else {
            return self.unchecked.resolve(context);
        };
        // VRL's function would compute the root again, and that may have side effects.
        let elements = root.remove(self.path.path(), true).unwrap_or(Value::Null).try_array()?;
        let with_element = |element| {
            let mut copy = root.clone();
            copy.insert(self.path.path(), element);
            copy
        };
        Ok(Value::Array(elements.into_iter().map(with_element).collect()))
    }

    fn type_info(&self, state: &TypeState) -> TypeInfo {
        self.unchecked.type_info(state)
    }
}
