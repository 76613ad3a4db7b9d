//! collectd's `types.db`: a type on each line, followed by its values as `NAME:KIND:MIN:MAX`.

use std::{collections::HashMap, fs, path::Path};

use super::values::{DataSource, Kind};

pub(super) type Types = HashMap<String, Vec<DataSource>>;

pub(super) fn read(path: &Path) -> Result<Types, String> {
    let text = fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let mut types = Types::new();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        let mut words = line
            .split([' ', '\t', ','])
            .filter(|word| !word.is_empty())
            .take_while(|word| !word.starts_with('#'));
        let Some(name) = words.next() else { continue };
        let source = |word: &str| match Vec::from_iter(word.split(':'))[..] {
            [name, kind, _min, _max] => {
                Some(DataSource { name: name.into(), kind: Kind::named(kind)? })
            }
            _ => None,
        };
        let sources = words.map(source).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty());
        let fault = || {
            format!(
                "{}, line {number}: expected a type and its values, as in `load value:GAUGE:0:U`",
                path.display()
            )
        };
        types.insert(name.into(), sources.ok_or_else(fault)?);
    }
    Ok(types)
}
