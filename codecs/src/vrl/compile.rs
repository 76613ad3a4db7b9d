//! Compiles a program against the functions that stay inside the process.

use std::collections::BTreeSet;

use vrl::{
    compiler::{CompileConfig, Compiler, Function, Program, TypeState},
    diagnostic::{Diagnostic, DiagnosticList},
};

use super::{
    guard,
    instrument::Instrumenter,
    memory_check::{MemoryCheck, Variables},
};

/// These reach the network, files or the environment. This crate does not build them, but
/// another user of `vrl` in the same program may turn their features on.
const LEFT_OUT: [&str; 10] = [
    "dns_lookup",
    "encode_proto",
    "get_env_var",
    "get_hostname",
    "get_timezone_name",
    "http_request",
    "parse_etld",
    "parse_proto",
    "reverse_dns",
    "validate_json_schema",
];

/// On failure, returns each error with its line and column.
pub(super) fn program(source: &str, config: fn() -> CompileConfig) -> Result<Program, String> {
    let describe_all = |diagnostics: DiagnosticList| {
        let problems = diagnostics.iter().filter(|diagnostic| diagnostic.is_problem());
        problems.map(|problem| describe(problem, source)).collect::<Vec<_>>().join("\n")
    };
    // Errors are those of the program as it was written.
    let (mut functions, state) = (functions(), TypeState::default());
    vrl::compiler::compile_with_state(source, &functions, &state, config())
        .map_err(describe_all)?;

    functions.push(Box::new(MemoryCheck));
    let (mut instrumenter, mut config) =
        (Instrumenter { functions: &functions, variables: BTreeSet::new() }, config());
    let tree = instrumenter.program(vrl::parser::parse(source).map_err(|error| error.to_string())?);
    config.set_custom(Variables(instrumenter.variables.into_iter().collect()));
    Ok(Compiler::compile(&functions, tree, &state, config).map_err(describe_all)?.program)
}

fn functions() -> Vec<Box<dyn Function>> {
    let all = vrl::stdlib::all().into_iter();
    all.filter(|function| !LEFT_OUT.contains(&function.identifier())).map(guard::wrap).collect()
}

/// The source is not quoted, since a variable may have put a secret in it.
fn describe(problem: &Diagnostic, source: &str) -> String {
    let labels = problem.labels();
    let primary = labels.iter().find(|label| label.primary).or(labels.first());
    let span = primary.map_or(0..0, |label| label.span.range());
    let place = place(source, span.start);
    let details = match source.get(span).filter(|name| LEFT_OUT.contains(name)) {
        Some(name) => format!(
            "`{name}` is left out, since a program may not reach the network, files or the environment"
        ),
        None => labels.iter().map(|label| label.message.as_str()).collect::<Vec<_>>().join("; "),
    };
    format!("{place}: {} (E{}): {details}", problem.message(), problem.code)
}

/// The line and column of the byte at `offset`.
pub(super) fn place(source: &str, offset: usize) -> String {
    let before = &source[..source.floor_char_boundary(offset)];
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
    format!("line {line}, column {column}")
}
