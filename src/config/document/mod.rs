//! A YAML document that remembers its lines, so that any later error can name one.

mod de;
mod parse;
mod variables;

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

pub(crate) use de::flag;
use serde::de::DeserializeOwned;

use super::ConfigError;

/// The largest file that is read as a document.
const MAX_FILE_BYTES: u64 = 16 << 20;

pub(crate) struct Document {
    file: Option<PathBuf>,
    pub root: Node,
}

#[derive(Clone)]
pub(crate) struct Node {
    /// For a map's value, the line of its key.
    line: usize,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Null,
    /// The text as it was written: the type that reads it decides what `007` or `no` means.
    Scalar {
        text: String,
        quoted: bool,
    },
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Document {
    pub(crate) fn open(file: &Path) -> Result<Self, ConfigError> {
        match read(file).and_then(|text| parse::parse(&text)) {
            Ok(root) => Ok(Self { file: Some(file.into()), root }),
            Err(mut error) => {
                error.file = Some(file.into());
                Err(error)
            }
        }
    }

    pub(crate) fn parse(text: &str) -> Result<Self, ConfigError> {
        Ok(Self { file: None, root: parse::parse(text)? })
    }

    /// Replaces `${NAME}` in every value with the environment's, and `${file:PATH}` with the file's text.
    pub(crate) fn with_variables(mut self) -> Result<Self, ConfigError> {
        let (folder, environment) =
            (self.folder().to_owned(), |name: &str| std::env::var(name).ok());
        let lookup = variables::Lookup { environment: &environment, folder: &folder };
        match variables::replace(&mut self.root, lookup) {
            Ok(()) => Ok(self),
            Err(error) => Err(self.locate(error)),
        }
    }

    /// Where relative paths start.
    pub(crate) fn folder(&self) -> &Path {
        self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""))
    }

    /// Adds the file, and the line of the error's key or of the nearest one above it.
    pub(crate) fn locate(&self, mut error: ConfigError) -> ConfigError {
        let found = error.path.iter().scan(&self.root, |node, name| {
            *node = node.get(name)?;
            Some(*node)
        });
        error.line = Some(found.last().unwrap_or(&self.root).line);
        error.file.clone_from(&self.file);
        error
    }
}

impl Node {
    pub(crate) fn read<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        T::deserialize(self)
    }

    /// A map's value by its key, or a list's by its index.
    pub(crate) fn get(&self, name: &str) -> Option<&Self> {
        match &self.kind {
            Kind::List(items) => items.get(name.parse::<usize>().ok()?),
            _ => self.entries().iter().find(|(key, _)| key == name).map(|(_, value)| value),
        }
    }

    /// A map's entries, in the file's order. Anything else has none.
    pub(crate) fn entries(&self) -> &[(String, Self)] {
        match &self.kind {
            Kind::Map(entries) => entries,
            _ => &[],
        }
    }

    /// An error for a key of this map that is nearly one of `keys`, but not quite.
    pub(crate) fn misspelling_of(&self, keys: &'static [&'static str]) -> Option<ConfigError> {
        let is_near = |name: &str| {
            keys.iter().any(|key| strsim::osa_distance(&name.to_lowercase(), key) <= key.len() / 4)
        };
        let (name, _) = self
            .entries()
            .iter()
            .find(|(name, _)| !keys.contains(&name.as_str()) && is_near(name))?;
        Some(serde::de::Error::unknown_field(name, keys))
    }

    /// Removes the entry at `path` if it has this `value`, and the maps that this leaves empty.
    /// Returns whether this node is left empty.
    pub(crate) fn prune(&mut self, path: &[&str], value: Option<&str>) -> bool {
        match (&mut self.kind, path) {
            (_, []) if value.is_none() => true,
            (Kind::Scalar { text, .. }, []) => {
                value.is_some_and(|value| value.eq_ignore_ascii_case(text))
            }
            (Kind::Map(entries), [name, rest @ ..]) => {
                let before = entries.len();
                entries.retain_mut(|(key, node)| !(key == name && node.prune(rest, value)));
                before > 0 && entries.is_empty()
            }
            _ => false,
        }
    }

    /// The entries of the map under `key`, to change them.
    pub(crate) fn entries_under(&mut self, key: &str) -> &mut [(String, Self)] {
        let Kind::Map(entries) = &mut self.kind else { return &mut [] };
        match entries.iter_mut().find(|(name, _)| name == key) {
            Some((_, Self { kind: Kind::Map(inner), .. })) => inner,
            _ => &mut [],
        }
    }

    /// In a map, keeps the keys for which `is_kept` holds, and adds the `new` ones.
    pub(crate) fn rewrite(&mut self, is_kept: impl Fn(&str) -> bool, new: &[(&str, &str)]) {
        let Self { line, kind: Kind::Map(entries) } = self else { return };
        entries.retain(|(key, _)| is_kept(key));
        entries.extend(new.iter().map(|&(key, text)| {
            (
                key.into(),
                Self { line: *line, kind: Kind::Scalar { text: text.into(), quoted: true } },
            )
        }));
    }

    /// A copy of this map without these keys.
    pub(crate) fn without(&self, keys: &[&str]) -> Self {
        let rest = self.entries().iter().filter(|(key, _)| !keys.contains(&key.as_str()));
        Self { line: self.line, kind: Kind::Map(rest.cloned().collect()) }
    }
}

fn read(file: &Path) -> Result<String, ConfigError> {
    if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        let remedy = "TOML is not supported by amqp-source; write the same keys in YAML or JSON";
        return Err(ConfigError::new("", remedy));
    }
    read_text(file)
}

fn read_text(file: &Path) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| ConfigError::new("", format_args!("cannot read the file: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(ConfigError::new("", format_args!("the file is over {MAX_FILE_BYTES} bytes")));
    }
    String::from_utf8(bytes).map_err(|error| {
        let text = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = text.split(|byte| *byte == b'\n').count();
        ConfigError::at_line(line, "the text is not UTF-8; save the file as UTF-8")
    })
}
