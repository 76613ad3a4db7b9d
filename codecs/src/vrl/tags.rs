//! Vector calls a metric's attributes `.tags`, so a program may too.

use std::borrow::Cow;

use vrl::{
    compiler::{SecretTarget, Target, TargetValue},
    path::{OwnedSegment, OwnedTargetPath, PathPrefix},
    value::Value,
};

#[derive(Debug)]
pub(super) struct WithTags<'a>(pub &'a mut TargetValue);

fn resolved(path: &OwnedTargetPath) -> Cow<'_, OwnedTargetPath> {
    let mut path = Cow::Borrowed(path);
    if let (PathPrefix::Event, [OwnedSegment::Field(first), ..]) =
        (path.prefix, &path.path.segments[..])
        && first.as_str() == "tags"
    {
        path.to_mut().path.segments[0] = OwnedSegment::field("attributes");
    }
    path
}

impl Target for WithTags<'_> {
    fn target_insert(&mut self, path: &OwnedTargetPath, value: Value) -> Result<(), String> {
        self.0.target_insert(&resolved(path), value)
    }

    fn target_get(&self, path: &OwnedTargetPath) -> Result<Option<&Value>, String> {
        self.0.target_get(&resolved(path))
    }

    fn target_get_mut(&mut self, path: &OwnedTargetPath) -> Result<Option<&mut Value>, String> {
        self.0.target_get_mut(&resolved(path))
    }

    fn target_remove(
        &mut self,
        path: &OwnedTargetPath,
        compact: bool,
    ) -> Result<Option<Value>, String> {
        self.0.target_remove(&resolved(path), compact)
    }
}

/// A program has no functions for secrets.
impl SecretTarget for WithTags<'_> {
    fn get_secret(&self, _: &str) -> Option<&str> {
        None
    }

    fn insert_secret(&mut self, _: &str, _: &str) {}

    fn remove_secret(&mut self, _: &str) {}
}
