//! The options of the `avro` codec, and the loading of the schemas that they name.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::{
    Datums,
    reader_schema::ReaderSchema,
    resolution,
    schema::{self, Definitions, ParsedSchema, Role},
    schema_support::read_source,
};
use crate::decoder::BuildError;

const SCHEMA_FILES: &str = "avro.schema_files";

/// Options of the `avro` codec. With no schema, frames are container files, which bring their own.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AvroOptions {
    /// The schema that the producer writes with: a string of JSON, or the same written as YAML.
    pub schema: Option<Json>,
    /// A file that holds the schema, usually named `*.avsc`. Set this or `schema`.
    pub schema_file: Option<PathBuf>,
    /// Files that define the named types that the schemas refer to, in any order. If no other
    /// schema is set, the producer's schema is the file that uses all the others.
    pub schema_files: Vec<PathBuf>,
    /// The schema that gives events their shape, whichever version the producer wrote with. It is
    /// written like `schema`, and also applies to container files.
    pub reader_schema: Option<Json>,
    /// A file that holds the reader's schema. Set this or `reader_schema`.
    pub reader_schema_file: Option<PathBuf>,
    /// Each datum follows Confluent's five-byte prefix: a zero and a schema ID. The ID is skipped,
    /// and no registry is asked. If the schema may change, use `schema_registry` instead.
    pub strip_schema_id_prefix: bool,
}

/// A schema's JSON, with the option and the file that it came from.
#[derive(Clone)]
struct Document {
    json: Json,
    key: &'static str,
    file: Option<PathBuf>,
}

impl AvroOptions {
    pub(super) fn load(
        &self,
        folder: &Path,
    ) -> Result<(Option<Datums>, Option<ReaderSchema>), BuildError> {
        let files =
            self.schema_files.iter().map(|file| Document::read(SCHEMA_FILES, folder.join(file)));
        let files = files.collect::<Result<Vec<_>, _>>()?;
        let mut shared = Definitions::default();
        for (file, path) in files.iter().zip(&self.schema_files) {
            shared.add(&file.json, &path.to_string_lossy()).map_err(|cause| file.error(cause))?;
        }

        let keys = ["avro.reader_schema", "avro.reader_schema_file"];
        let reader = Document::either(keys, &self.reader_schema, &self.reader_schema_file, folder)?;
        let keys = ["avro.schema", "avro.schema_file"];
        let writer = match Document::either(keys, &self.schema, &self.schema_file, folder)? {
            None if reader.is_none() && !files.is_empty() => Some(top_file(&files, &shared)?),
            writer => writer,
        };
        let prefixed = self.strip_schema_id_prefix;
        if prefixed && writer.is_none() {
            let cause = "a datum cannot be read without its schema; set `schema` or `schema_file`";
            return Err(BuildError::new("avro.strip_schema_id_prefix", cause));
        }

        let mut datums = writer.map(|writer| writer.datums(&shared, prefixed)).transpose()?;
        let Some(document) = reader else {
            return Ok((datums, None));
        };
        let reader = ReaderSchema::new(document.parse(&shared, Role::Reader)?.plan())
            .map_err(|cause| document.error(cause))?;
        if let Some(datums) = &mut datums {
            let resolved = resolution::resolve(&datums.plan, &reader).map_err(|cause| {
                document.error(format!("it cannot read the writer's schema: {cause}"))
            })?;
            datums.plan = Arc::new(resolved);
        }
        Ok((datums, Some(reader)))
    }
}

/// The one file whose schema uses the types of all the others.
fn top_file(files: &[Document], shared: &Definitions) -> Result<Document, BuildError> {
    let mut tops: Vec<&Document> = Vec::new();
    for file in files {
        let is_top = file.parse(shared, Role::Writer)?.plan().named.len() == shared.len();
        if is_top && tops.iter().all(|top| top.json != file.json) {
            tops.push(file);
        }
    }
    match tops[..] {
        [top] => Ok(top.clone()),
        _ => Err(BuildError::new(
            SCHEMA_FILES,
            "no single file uses all the others; set `schema_file` to the producer's schema",
        )),
    }
}

impl Document {
    fn either(
        [inline_key, file_key]: [&'static str; 2],
        inline: &Option<Json>,
        file: &Option<PathBuf>,
        folder: &Path,
    ) -> Result<Option<Self>, BuildError> {
        match (inline, file) {
            (Some(schema), None) => Self::inline(inline_key, schema).map(Some),
            (None, Some(file)) => Self::read(file_key, folder.join(file)).map(Some),
            (None, None) => Ok(None),
            (Some(_), Some(_)) => {
                let other = inline_key.trim_start_matches("avro.");
                Err(BuildError::new(file_key, format!("`{other}` is set too; remove one")))
            }
        }
    }

    fn inline(key: &'static str, schema: &Json) -> Result<Self, BuildError> {
        let json = match schema {
            Json::String(text) if !text.split('.').all(schema::is_identifier) => {
                schema::json(text.as_bytes()).map_err(|cause| BuildError::new(key, cause))?
            }
            tree_or_name => tree_or_name.clone(),
        };
        Ok(Self { json, key, file: None })
    }

    fn read(key: &'static str, path: PathBuf) -> Result<Self, BuildError> {
        let error = |cause| BuildError::new(key, format!("{}: {cause}", path.display()));
        let text = read_source(&path)
            .map_err(|cause| error(format!("{cause}; give the path of a readable schema")))?;
        let json = schema::json(text.as_bytes()).map_err(|cause| error(cause.to_string()))?;
        Ok(Self { json, key, file: Some(path) })
    }

    fn parse(&self, shared: &Definitions, role: Role) -> Result<ParsedSchema, BuildError> {
        ParsedSchema::new(&self.json, shared, role).map_err(|cause| self.error(cause))
    }

    fn datums(&self, shared: &Definitions, prefixed: bool) -> Result<Datums, BuildError> {
        let schema = self.parse(shared, Role::Writer)?;
        Datums::new(&schema, prefixed).map_err(|cause| self.error(cause))
    }

    fn error(&self, cause: impl Display) -> BuildError {
        let file = self.file.as_ref().map(|path| format!("{}: ", path.display()));
        BuildError::new(self.key, format!("{}{cause}", file.unwrap_or_default()))
    }
}
