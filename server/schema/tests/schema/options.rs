//! `src/options/generated.rs` comes from `options.proto`. `LEADKEY_TEST_REWRITE=1` generates it again.
//!
//! It is committed so that building Leadkey does not build a code generator first.

use std::fs;
use std::path::Path;

#[test]
fn the_rust_types_of_the_options_are_those_of_the_proto_file() {
    let (root, out) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let mut files = protox::compile(["leadkey/v1/options.proto"], [root.join("proto")]).unwrap();
    files.file.retain(|file| file.package() == "leadkey.v1");
    prost_build::Config::new().btree_map(["."]).out_dir(out.path()).compile_fds(files).unwrap();
    let generated = fs::read_to_string(out.path().join("leadkey.v1.rs")).unwrap();

    let committed = root.join("src/options/generated.rs");
    if std::env::var_os("LEADKEY_TEST_REWRITE").is_some() {
        fs::write(&committed, &generated).unwrap();
    }
    assert!(fs::read_to_string(committed).unwrap() == generated, "run this test with LEADKEY_TEST_REWRITE=1");
}
