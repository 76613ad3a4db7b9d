//! Names the producer that a log looks like, for a person to read.

use super::{PRODUCERS, Producer, Role};
use crate::event::{Log, Object};

/// So many producers call their time by these names that they point to none.
const COMMON_TIMES: [&str; 3] = ["time", "timestamp", "ts"];

impl Log {
    /// The known producer whose fields this log has, such as `Monolog`. It is only a hint.
    pub fn likely_producer(&self) -> Option<&'static str> {
        let fields = self.to_fields();
        let scored =
            PRODUCERS.iter().rev().filter_map(|it| Some((it.evidence_in(&fields)?, it.name)));
        Some(scored.max_by_key(|(evidence, _)| *evidence)?.1)
    }
}

impl Producer {
    /// How many of its marks and fields the log has, unless the log cannot be this producer's.
    fn evidence_in(&self, log: &Object) -> Option<usize> {
        let present = |(role, path): &(Role, &'static str)| {
            Some((*role, *path, log.get_path(&path.parse().ok()?)?))
        };
        let fields = Vec::from_iter(self.fields.iter().filter_map(present));
        let has_own_time = fields
            .iter()
            .any(|(role, path, _)| matches!(role, Role::Time) && !COMMON_TIMES.contains(path));
        let has_other_level = fields.iter().any(|(role, _, value)| {
            matches!(role, Role::LevelNumber(_)) && value.as_i64().is_none()
        });
        let is_marked = self.marks.iter().all(|mark| log.get(mark).is_some());
        let fits = is_marked
            && (has_own_time || !self.marks.is_empty() && !fields.is_empty())
            && !has_other_level;
        fits.then_some(self.marks.len() + fields.len())
    }
}
