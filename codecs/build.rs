//! Sets `cfg(public_files)` if other projects' test files are beside the workspace. Without it,
//! the tests that read them are reported as ignored.

use std::path::Path;

const PUBLIC_FOLDER: &str = "../../shared/public";

fn main() {
    println!("cargo::rustc-check-cfg=cfg(public_files)");
    if Path::new(PUBLIC_FOLDER).is_dir() {
        println!("cargo::rustc-cfg=public_files");
        println!("cargo::rerun-if-changed={PUBLIC_FOLDER}");
    } else {
        // Watching a missing path would rebuild the crate every time. So `scripts/test` sets this
        // variable once the folder is there.
        println!("cargo::rerun-if-env-changed=HAS_PUBLIC_FILES");
    }
}
