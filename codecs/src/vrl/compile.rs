//! Compiles a program against the functions that stay inside the process.

use vrl::{
    compiler::{Function, Program},
    diagnostic::Diagnostic,
};

use super::{BYTE_ORDER_MARK, guard, without_panic};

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
pub(super) fn program(source: &str) -> Result<Program, String> {
    let source = source.strip_prefix(BYTE_ORDER_MARK).unwrap_or(source).replace("\r\n", "\n");
    without_panic(|| match vrl::compiler::compile(&source, &functions()) {
        Ok(compiled) => Ok(compiled.program),
        Err(diagnostics) => {
            let problems = diagnostics.iter().filter(|diagnostic| diagnostic.is_problem());
            Err(problems.map(|problem| describe(problem, &source)).collect::<Vec<_>>().join("\n"))
        }
    })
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
    let before = &source[..source.floor_char_boundary(span.start)];
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;

    let details = match source.get(span).filter(|name| LEFT_OUT.contains(name)) {
        Some(name) => format!(
            "`{name}` is left out, since a program may not reach the network, files or the environment"
        ),
        None => labels.iter().map(|label| label.message.as_str()).collect::<Vec<_>>().join("; "),
    };
    format!("line {line}, column {column}: {} (E{}): {details}", problem.message(), problem.code)
}
