//! Schemas of several files, as they lie on disk.

use std::fs;

use leadkey_schema::{Problems, Schema};

const HEAD: &str = "syntax = \"proto3\";\nimport \"leadkey/v1/options.proto\";\n";
const TABLE: &str = r#"option (leadkey.v1.table) = { name: "app" partition_key: "PK" };"#;
const NOTE: &str = r#"message Note { option (leadkey.v1.entity) = { key: { partition: "N#{$tenant}" } }; }"#;
const SERVICE: &str = r#"message Nothing {} service Notes {
    rpc Get(Nothing) returns (Nothing) { option (leadkey.v1.pattern) = { get: { entity: "Note" } }; } }"#;

fn load(files: &[(&str, &[&str])], listed: &[&str], include: &[&str]) -> Result<Schema, Problems> {
    let folder = tempfile::tempdir().unwrap();
    for (name, parts) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{HEAD}{}", parts.join("\n"))).unwrap();
    }
    let paths = |names: &[&str]| Vec::from_iter(names.iter().map(|name| folder.path().join(name)));
    Schema::load(&paths(listed), &paths(include))
}

#[test]
fn imports_resolve_from_folders_above_and_from_include() {
    let files: [(_, &[_]); 3] = [
        ("api/app/v1/service.proto", &["import \"app/v1/note.proto\";", SERVICE]),
        ("api/app/v1/note.proto", &["import \"table.proto\";", NOTE]),
        ("vendor/table.proto", &[TABLE]),
    ];
    let schema = load(&files, &["api/app/v1/service.proto"], &["vendor"]).unwrap();
    assert_eq!((schema.methods.len(), schema.source_paths.len()), (1, 3));

    let problems = load(&files, &["api/app/v1/service.proto"], &[]).unwrap_err().0;
    assert!(problems[0].file.ends_with("note.proto") && problems[0].message.contains("table.proto"), "{problems:?}");
}

#[test]
fn a_file_that_is_listed_twice_or_also_imported_counts_once() {
    let files: [(_, &[_]); 2] =
        [("service.proto", &["import \"note.proto\";", SERVICE]), ("note.proto", &[TABLE, NOTE])];
    let schema = load(&files, &["note.proto", "service.proto", "service.proto"], &[]).unwrap();
    assert_eq!((schema.tables.len(), schema.entities.len(), schema.methods.len()), (1, 1, 1));
}

#[test]
fn listed_files_with_one_name_are_both_served() {
    let files: [(_, &[_]); 2] = [("a/api.proto", &[TABLE, NOTE]), ("b/api.proto", &[SERVICE])];
    assert_eq!(load(&files, &["a/api.proto", "b/api.proto"], &[]).unwrap().methods.len(), 1);
}

#[test]
fn an_entity_name_that_two_packages_have_needs_its_package() {
    let other = NOTE.replace("N#", "M#");
    let load = |service: &str| {
        let files: [(_, &[_]); 3] =
            [("a.proto", &["package a;", TABLE, NOTE]), ("b.proto", &["package b;", &other]), ("c.proto", &[service])];
        load(&files, &["a.proto", "b.proto", "c.proto"], &[])
    };
    assert_eq!(load(SERVICE).unwrap_err().0[0].message, "several entities are named `Note`");
    load(&SERVICE.replace("\"Note\"", "\"b.Note\"")).unwrap();
}

#[test]
fn a_cycle_of_imports_is_named() {
    let files: [(_, &[_]); 2] = [("a.proto", &["import \"b.proto\";"]), ("b.proto", &["import \"a.proto\";"])];
    let problems = load(&files, &["a.proto"], &[]).unwrap_err().to_string();
    assert!(problems.contains("cycle"), "{problems}");
}

#[test]
fn every_file_that_cannot_be_read_or_parsed_is_named() {
    let problems = load(&[("broken.proto", &["message {"])], &["absent.proto", "broken.proto"], &[]).unwrap_err().0;
    assert!(problems[0].file.ends_with("absent.proto") && problems[0].message.contains("cannot be read"));
    assert!(problems[1].file.ends_with("broken.proto") && problems[1].line == 3, "{problems:?}");
}
