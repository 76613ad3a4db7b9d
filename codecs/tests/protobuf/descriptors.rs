use std::{fs, path::Path};

use serde_json::json;
use tempfile::TempDir;

use crate::{assert_has, build, folder, number, sized, support::fields};

fn files(contents: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in contents {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

#[test]
fn a_descriptor_set_may_leave_out_the_well_known_files() {
    let temporary = files(&[]);
    for include_imports in [true, false] {
        let mut compiler = protox::Compiler::new([folder()]).unwrap();
        compiler.include_imports(include_imports).open_file("kinds.proto").unwrap();
        fs::write(temporary.path().join("t.desc"), compiler.encode_file_descriptor_set()).unwrap();
        let options = json!({"desc_file": "t.desc", "message_type": ".t.Known"});
        let decoder = build(options, temporary.path()).unwrap();
        assert_eq!(fields(&decoder, sized(2, number(1, 3))), json!({"took": "3s"}));
    }
}

#[test]
fn files_and_imports_are_read_as_editors_save_them() {
    let folder = files(&[
        (
            "api/a.proto",
            "\u{feff}import \"x/b.proto\"; // b\r\nmessage A { optional B b = 1; }\r\n",
        ),
        ("lib/x/b.proto", "\u{feff}message B {\r\n  optional int32 n = 1;\r\n}"),
    ]);
    let options = json!({
        "proto_files": ["./api/a.proto", "api/../lib/x/b.proto"], "import_paths": ["lib"],
        "message_type": "A",
    });
    let decoder = build(options, folder.path()).unwrap();
    assert_eq!(fields(&decoder, sized(1, number(1, 2))), json!({"b": {"n": 2}}));
}

#[test]
fn the_example_schema_reads_an_order() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../config-examples");
    let options = json!({"proto_files": ["schemas/order.proto"], "message_type": "shop.v1.Order"});
    assert_eq!(fields(&build(options, &folder).unwrap(), number(1, 7)), json!({"id": 7}));
}

#[test]
fn bad_options_are_refused_with_a_position_and_a_remedy() {
    let folder = files(&[
        ("good.proto", "package p; message A { map<int32, B> m = 1; } message B {}"),
        ("syntax.proto", "message A {\n  optional int32 a = ;\n}"),
        ("type.proto", "message A {\n  optional Gone a = 1;\n}"),
        ("import.proto", "\nimport \"gone.proto\";"),
        ("new.proto", "// A comment.\nedition = \"2023\";\nmessage A {}"),
        // A descriptor set of one file in the syntax of editions.
        ("editions.desc", "\x0a\x0d\x0a\x01e\x62\x08editions"),
    ]);
    let source = |file: &str| json!({"proto_files": [file], "message_type": "A"});
    let cases = [
        (source("good.proto"), "message_type: no message is named `A`; use one of p.A, p.B"),
        (source("syntax.proto"), "syntax.proto:2:22: expected"),
        (source("type.proto"), "type.proto:2:12: name 'Gone' is not defined"),
        (source("import.proto"), "import.proto:2:1: import 'gone.proto' not found; add its root"),
        (source("new.proto"), "new.proto is written in an edition; protobuf editions are not"),
        (source("none.proto"), "none.proto: No such file"),
        (json!({"desc_file": "good.proto"}), "or use `proto_files`"),
        (json!({"desc_file": "editions.desc"}), "e has the syntax `editions`"),
        (json!({"proto_files": ["good.proto"]}), "message_type: not set; use one of"),
        (json!({"desc_file": "a", "proto_files": ["b"]}), "remove one"),
        (json!({}), "set `desc_file` or `proto_files`"),
    ];
    for (options, cause) in cases {
        assert_has(build(options, folder.path()).unwrap_err().to_string(), cause);
    }
}

#[test]
fn a_damaged_descriptor_set_is_refused_or_usable() {
    let mut compiler = protox::Compiler::new([folder()]).unwrap();
    let original = compiler.open_file("legacy.proto").unwrap().encode_file_descriptor_set();
    let (temporary, mut rng) = (files(&[]), fastrand::Rng::with_seed(1));
    for _ in 0..100 {
        let mut set = original.clone();
        set[rng.usize(..original.len())] = rng.u8(..20);
        fs::write(temporary.path().join("t.desc"), set).unwrap();
        match build(json!({"desc_file": "t.desc", "message_type": "t.Legacy"}), temporary.path()) {
            Ok(decoder) => assert_eq!(fields(&decoder, ""), json!({})),
            Err(error) => assert!(error.key.starts_with("protobuf.")),
        }
    }
}
