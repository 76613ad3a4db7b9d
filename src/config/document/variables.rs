//! `${NAME}` and `${file:PATH}` in values, and `~/` in paths. They are replaced after parsing, so
//! a variable cannot add keys.

use std::path::Path;

use super::{ConfigError, Kind, Node, read_text};

/// Where the values come from.
#[derive(Clone, Copy)]
pub(super) struct Lookup<'a> {
    pub environment: &'a dyn Fn(&str) -> Option<String>,
    /// Where the relative path of a file starts.
    pub folder: &'a Path,
}

pub(super) fn replace(node: &mut Node, lookup: Lookup<'_>) -> Result<(), ConfigError> {
    match &mut node.kind {
        Kind::Null => {}
        Kind::Scalar { text, .. } => *text = expand(text, lookup)?,
        Kind::List(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                replace(item, lookup).map_err(|error| error.inside(&index.to_string()))?;
            }
        }
        Kind::Map(entries) => {
            for (key, value) in entries {
                replace(value, lookup).map_err(|error| error.inside(key))?;
                if is_path(key) {
                    replace_tilde(value, lookup).map_err(|error| error.inside(key))?;
                }
            }
        }
    }
    Ok(())
}

fn is_path(key: &str) -> bool {
    matches!(key.rsplit('_').next(), Some("dir" | "file" | "files" | "path" | "paths"))
}

/// Left as it is, `~/out.log` would make a folder named `~`.
fn replace_tilde(node: &mut Node, lookup: Lookup<'_>) -> Result<(), ConfigError> {
    match &mut node.kind {
        Kind::Scalar { text, .. } if text.starts_with("~/") => {
            text.replace_range(..1, &resolve("HOME", lookup)?);
        }
        Kind::List(items) => items.iter_mut().try_for_each(|item| replace_tilde(item, lookup))?,
        _ => {}
    }
    Ok(())
}

fn expand(mut text: &str, lookup: Lookup<'_>) -> Result<String, ConfigError> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once('$') {
        expanded.push_str(before);
        if let Some((path, rest)) = split_file_reference(after) {
            expanded.push_str(&read_secret(path, lookup)?);
            text = rest;
        } else if let Some(reference) = after.strip_prefix('{') {
            let (reference, rest) = reference.split_once('}').ok_or_else(malformed)?;
            expanded.push_str(&resolve(reference, lookup)?);
            text = rest;
        } else {
            expanded.push('$');
            text = after.strip_prefix('$').unwrap_or(after);
        }
    }
    Ok(expanded + text)
}

/// Splits `{file:PATH}` from what follows it. The path may have variables of its own.
fn split_file_reference(text: &str) -> Option<(&str, &str)> {
    // `${file:-default}` and `${file:?}` are the environment variable `file`.
    let text = text.strip_prefix("{file:").filter(|path| !path.starts_with(['-', '?']))?;
    let mut closing = text.match_indices('}').enumerate();
    let (_, (end, _)) =
        closing.find(|(closed, (end, _))| text[..*end].matches("${").count() == *closed)?;
    Some((&text[..end], &text[end + 1..]))
}

/// The file's text, without the byte-order mark and the last line ending that editors add.
fn read_secret(path: &str, lookup: Lookup<'_>) -> Result<String, ConfigError> {
    if path.contains("${file:") {
        return Err(ConfigError::new("", "a `${file:PATH}` cannot stand inside another"));
    }
    let mut path = expand(path.trim(), lookup)?;
    if path.starts_with("~/") {
        path.replace_range(..1, &resolve("HOME", lookup)?);
    }
    let path = lookup.folder.join(path);
    let fault = |cause: &str| ConfigError::new("", format_args!("{}: {cause}", path.display()));
    let text = read_text(&path).map_err(|error| fault(&error.to_string()))?;
    match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
        "" => Err(fault("the file is empty; write the value in it")),
        secret => Ok(secret.into()),
    }
}

/// As in a shell: `-` gives a default, `?` insists, and a `:` before either takes empty as unset.
fn resolve(reference: &str, lookup: Lookup<'_>) -> Result<String, ConfigError> {
    let name_end = reference.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.');
    let (name, rest) = reference.split_at(name_end.unwrap_or(reference.len()));
    let operation = rest.strip_prefix(':').unwrap_or(rest);
    if name.is_empty() || !(rest.is_empty() || operation.starts_with(['-', '?'])) {
        return Err(malformed());
    }
    let value =
        (lookup.environment)(name).filter(|value| !(value.is_empty() && rest.starts_with(':')));
    value.or_else(|| operation.strip_prefix('-').map(String::from)).ok_or_else(|| {
        let remedy = format!(
            "set it, give a default as in `${{{name}:-default}}`, or write `$${{{name}}}` for that text itself"
        );
        ConfigError::new("", format_args!("the environment variable {name} is not set; {remedy}"))
    })
}

fn malformed() -> ConfigError {
    ConfigError::new(
        "",
        "write a variable as `${NAME}`, `${NAME:-default}` or `${file:PATH}`, and a plain `$` as `$$`",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> Result<String, ConfigError> {
        let folder = tempfile::tempdir().unwrap();
        let files: [(_, &[u8]); 3] = [
            ("secret", b"\xef\xbb\xbf ${SET} \r\n\r\n"),
            ("blank", b"\n"),
            ("binary", b"hush\xff"),
        ];
        for (name, content) in files {
            std::fs::write(folder.path().join(name), content).unwrap();
        }
        let variables =
            [("SET", "a${EMPTY}"), ("EMPTY", ""), ("HOME", folder.path().to_str().unwrap())];
        let environment = |name: &str| {
            variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
        };
        expand(text, Lookup { environment: &environment, folder: folder.path() })
    }

    #[test]
    fn a_file_gives_its_text_without_what_an_editor_adds() {
        for path in ["secret", "~/secret", "${HOME}/${UNSET:-secret}"] {
            assert_eq!(expanded(&format!("<${{file:{path}}}}}>")).unwrap(), "< ${SET} }>");
        }
        assert_eq!(expanded("${file:-default} $${file:x}").unwrap(), "default ${file:x}");
    }

    #[test]
    fn a_file_that_gives_no_text_is_named_and_not_quoted() {
        for (name, cause) in [("gone", "cannot read"), ("blank", "is empty"), ("binary", "UTF-8")] {
            let error = expanded(&format!("${{file:{name}}}")).unwrap_err().to_string();
            assert!(error.contains(name) && error.contains(cause), "{error}");
            assert!(!error.contains("hush"));
        }
        assert!(expanded("${file:secret").is_err() && expanded("${file:${file:secret}}").is_err());
    }

    #[test]
    fn references_are_replaced_once() {
        for (text, want) in [
            ("x${SET}y", "xa${EMPTY}y"),
            ("${UNSET:-amqp://h:1}", "amqp://h:1"),
            ("${EMPTY:-d}|${EMPTY-d}|${EMPTY}", "d||"),
            ("^eu$ $1 $${SET} $$", "^eu$ $1 ${SET} $"),
        ] {
            assert_eq!(expanded(text).unwrap(), want);
        }
    }

    #[test]
    fn an_unset_or_malformed_reference_is_an_error() {
        assert!(expanded("${UNSET}").unwrap_err().to_string().contains("UNSET is not set"));
        assert!(expanded("${1}").unwrap_err().to_string().contains("`$${1}`"));
        for text in ["${EMPTY:?why}", "${SET", "${}", "${SET:+x}"] {
            assert!(expanded(text).is_err(), "{text}");
        }
    }
}
