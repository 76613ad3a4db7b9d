use std::{fmt, str::FromStr};

use super::{LogPart, Text};

/// The most names in a path.
const MAX_SEGMENTS: usize = 16;

/// The place of a field: `status`, `http.status`, or `resources."service.name"`.
/// A leading dot, as VRL writes it, is allowed. A path that is only read may also name a part of
/// what a log means, such as `%log.severity`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub struct FieldPath(Vec<Text>, Option<LogPart>);

/// Text that is not a [`FieldPath`].
#[derive(Debug, thiserror::Error)]
#[error(
    "not a field path; write up to {MAX_SEGMENTS} names joined by dots, such as `amqp.key`, \
     with double quotes around a name that has a dot or a bracket in it or starts with `%`; \
     or write `%log.` and `message`, `timestamp`, `severity`, `service`, `host`, `trace_id` or `span_id`"
)]
pub struct PathError;

impl FieldPath {
    /// The names, outermost first. There is at least one.
    pub fn segments(&self) -> &[Text] {
        &self.0
    }

    /// Whether the path names a part of a log's meaning, and so no field.
    pub fn is_meaning(&self) -> bool {
        self.1.is_some()
    }

    pub(crate) fn log_part(&self) -> Option<LogPart> {
        self.1
    }
}

impl FromStr for FieldPath {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let is_named = |part: &LogPart| text.strip_prefix("%log.") == Some(part.name());
        if let part @ Some(_) = LogPart::ALL.into_iter().find(is_named) {
            return Ok(Self(vec![text.into()], part));
        }
        let mut rest = text.strip_prefix('.').unwrap_or(text);
        let mut segments = Vec::new();
        loop {
            let (name, after) = match rest.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').ok_or(PathError)?,
                // In Vector, `%` starts a path in the event's metadata, and `[` an index.
                None if rest.starts_with('%') => return Err(PathError),
                None => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
            };
            if name.is_empty() || segments.len() == MAX_SEGMENTS {
                return Err(PathError);
            }
            segments.push(name.into());
            if after.is_empty() {
                return Ok(Self(segments, None));
            }
            rest = after.strip_prefix('.').ok_or(PathError)?;
        }
    }
}

impl TryFrom<String> for FieldPath {
    type Error = PathError;

    fn try_from(text: String) -> Result<Self, PathError> {
        text.parse()
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, name) in self.0.iter().enumerate() {
            let dot = if index == 0 { "" } else { "." };
            let quote =
                if name.contains(['.', '[', '%']) && !self.is_meaning() { "\"" } else { "" };
            write!(f, "{dot}{quote}{name}{quote}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dots_nest_unless_quoted() {
        let path: FieldPath = r#".resources."service.name""#.parse().unwrap();
        assert_eq!(path.segments(), ["resources", "service.name"]);
        assert_eq!(path.to_string(), r#"resources."service.name""#);
    }

    #[test]
    fn malformed_paths_are_refused() {
        for text in ["", ".", "a..b", "a.", "\"a", "\"a\"b", "a[0]", "%amqp.key", "%log.level"] {
            assert!(text.parse::<FieldPath>().is_err(), "{text}");
        }
    }
}
