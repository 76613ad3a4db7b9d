//! Loads a descriptor set, or compiles `.proto` files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use prost_reflect::{DescriptorPool, prost::Message, prost_types::FileDescriptorSet};
use protox::{
    Compiler,
    file::{File, FileResolver, GoogleFileResolver},
};

use super::{ProtobufOptions, schema_support::read_source};
use crate::decoder::BuildError;

const EDITIONS_REMEDY: &str = "protobuf editions are not supported, so use proto2 or proto3";

pub(super) fn load(options: &ProtobufOptions, folder: &Path) -> Result<DescriptorPool, BuildError> {
    let mut pool = match (&options.desc_file, options.proto_files.is_empty()) {
        (Some(_), true) if !options.import_paths.is_empty() => {
            let cause = "this applies only to `proto_files`; remove it";
            Err(BuildError::new("protobuf.import_paths", cause))
        }
        (Some(file), true) => descriptor_set(&folder.join(file)),
        (None, false) => compile(options, folder),
        (Some(_), false) => {
            Err(BuildError::new("protobuf.proto_files", "`desc_file` is set too; remove one"))
        }
        (None, true) => Err(BuildError::new("protobuf", "set `desc_file` or `proto_files`")),
    }?;
    add_well_known_types(&mut pool);
    Ok(pool)
}

/// An `Any` may hold a well-known type that no file imports. A clash means that it is there.
pub(super) fn add_well_known_types(pool: &mut DescriptorPool) {
    for file in DescriptorPool::global().files() {
        pool.add_file_descriptor_proto(file.file_descriptor_proto().clone()).ok();
    }
}

fn descriptor_set(path: &Path) -> Result<DescriptorPool, BuildError> {
    let error = |cause: String| {
        let remedy = "give the output of `protoc --include_imports -o FILE`, or use `proto_files`";
        BuildError::new("protobuf.desc_file", format!("{}: {cause}; {remedy}", path.display()))
    };
    let bytes = fs::read(path).map_err(|cause| error(cause.to_string()))?;
    let set = FileDescriptorSet::decode(&*bytes).map_err(|cause| error(cause.to_string()))?;
    // prost-reflect panics at any other syntax.
    let supported = |syntax: Option<&str>| matches!(syntax, None | Some("proto2" | "proto3"));
    if let Some(file) = set.file.iter().find(|file| !supported(file.syntax.as_deref())) {
        let (path, name, syntax) = (path.display(), file.name(), file.syntax());
        let cause = format!("{path}: {name} has the syntax `{syntax}`; {EDITIONS_REMEDY}");
        return Err(BuildError::new("protobuf.desc_file", cause));
    }
    DescriptorPool::decode(&*bytes)
        .or_else(|_| {
            // Unless asked, protoc leaves out the files of the well-known types.
            let mut pool = DescriptorPool::global();
            pool.decode_file_descriptor_set(&*bytes).map(|()| pool)
        })
        .map_err(|cause| error(format!("{cause:?}")))
}

fn compile(options: &ProtobufOptions, folder: &Path) -> Result<DescriptorPool, BuildError> {
    let locate = |key, paths: &[PathBuf]| -> Result<Vec<_>, _> {
        let paths = paths.iter().map(|path| folder.join(path));
        let missing = |path: &Path, cause| {
            BuildError::new(key, format!("{}: {cause}; correct the path", path.display()))
        };
        paths.map(|path| real_path(&path).map_err(|cause| missing(&path, cause))).collect()
    };
    let files = locate("protobuf.proto_files", &options.proto_files)?;
    let mut roots = locate("protobuf.import_paths", &options.import_paths)?;
    roots.extend(files.iter().filter_map(|file| file.parent()).map(Path::to_owned));
    roots.push(folder.to_owned());

    let sources = Sources { roots };
    let names = files.iter().map(|file| sources.name_of(file)).collect::<Result<Vec<_>, _>>()?;
    let mut compiler = Compiler::with_file_resolver(sources);
    compiler.open_files(names).map_err(|error| {
        let remedy = if error.is_file_not_found() {
            "add its root to `import_paths`"
        } else {
            "fix the file"
        };
        // Only the `Debug` form has the file, line and column.
        BuildError::new("protobuf.proto_files", format!("{error:?}; {remedy}"))
    })?;
    Ok(compiler.descriptor_pool())
}

/// Resolves the folders on the way to `path`, so that prefixes compare. A file that is itself a
/// link, as in a Kubernetes volume, keeps its name and its neighbours.
fn real_path(path: &Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.metadata()?.is_file(), path.parent(), path.file_name()) {
        (true, Some(parent), Some(name)) => Ok(parent.canonicalize()?.join(name)),
        _ => path.canonicalize(),
    }
}

/// Finds files as protoc does. protox's own resolver refuses a byte-order mark.
struct Sources {
    roots: Vec<PathBuf>,
}

impl Sources {
    fn find(&self, name: &Path) -> Option<PathBuf> {
        self.roots.iter().map(|root| root.join(name)).find(|path| path.is_file())
    }

    /// The name by which other files would import `file`.
    fn name_of<'f>(&self, file: &'f Path) -> Result<&'f Path, BuildError> {
        let mut names = self.roots.iter().filter_map(|root| file.strip_prefix(root).ok());
        names.find(|name| self.find(name).is_some_and(|found| found == file)).ok_or_else(|| {
            let cause = format!(
                "{} is not a file, or another of its name hides it; \
                 put the folder that holds them all in `import_paths`",
                file.display()
            );
            BuildError::new("protobuf.proto_files", cause)
        })
    }
}

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let Some(path) = self.find(name.as_ref()) else {
            return GoogleFileResolver::new().open_file(name);
        };
        let source = read_source(&path)
            .map_err(|cause| std::io::Error::other(format!("{}: {cause}", path.display())))?;
        parse(name, &source)
    }
}

pub(super) fn parse(name: &str, source: &str) -> Result<File, protox::Error> {
    File::from_source(name, source).map_err(|error| {
        let cause = format!("{name} is written in an edition; {EDITIONS_REMEDY}");
        if declares_edition(source) { std::io::Error::other(cause).into() } else { error }
    })
}

fn declares_edition(source: &str) -> bool {
    let mut rests = source.lines().filter_map(|line| line.trim_start().strip_prefix("edition"));
    rests.any(|rest| rest.trim_start().starts_with('='))
}
