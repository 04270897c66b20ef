use std::fs;

use leadkey_tests::{Backend, Output, Setup, leadkey, run};
use serde_json::json;

use crate::shop::SCHEMA;

fn check(text: impl AsRef<[u8]>) -> Output {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("mine.proto"), text).unwrap();
    run(leadkey().current_dir(&folder).args(["check", "mine.proto"]))
}

fn line_of(text: &str) -> String {
    format!("mine.proto:{}", SCHEMA.lines().position(|line| line.contains(text)).unwrap() + 1)
}

#[test]
fn a_sound_schema_passes_however_it_was_saved() {
    let verdict = check(SCHEMA).ok();
    assert!(verdict.contains("Methods: 9") && verdict.contains("leadkey_receipts"), "{verdict}");
    assert_eq!(check(format!("\u{feff}\n{}", SCHEMA.replace('\n', "\r\n"))).ok(), verdict);
}

#[test]
fn every_problem_is_reported_at_once_with_its_line() {
    let broken = SCHEMA.replace("stock + :quantity", "stok + :quantity").replace(r#""5s""#, r#""soon""#);
    check(broken).failed(&[&line_of("stock + :quantity"), "stok", "`stock`", &line_of(r#""5s""#), "soon"]);
    check(SCHEMA.replace("string sku = 1;", "string sku = ;")).failed(&[&line_of("string sku = 1;")]);
    check(SCHEMA.replace("empty.proto", "absent.proto")).failed(&["absent.proto"]);
    check(b"syntax = \"proto3\"; // \xff\xfe").failed(&["mine.proto", "UTF-8"]);
    check(SCHEMA.replace('\n', "\r")).failed(&["mine.proto:1", "carriage return"]);
    run(leadkey().args(["check", "absent.proto"])).failed(&["absent.proto"]);
}

#[test]
fn exported_files_can_sit_beside_a_schema() {
    let folder = tempfile::tempdir().unwrap();
    let here = |arguments: &[&str]| run(leadkey().current_dir(&folder).args(arguments)).ok();
    assert!(here(&["proto", "export"]).contains("leadkey/v1/options.proto"));
    let exported = fs::read_to_string(folder.path().join("leadkey/v1/options.proto")).unwrap();
    assert_eq!(exported, include_str!("../../../proto/leadkey/v1/options.proto"));
    fs::write(folder.path().join("shop.proto"), SCHEMA).unwrap();
    here(&["check", "shop.proto"]);

    let googles = folder.path().join("google/rpc/status.proto");
    fs::write(&googles, "// the project's own copy").unwrap();
    here(&["proto", "export"]);
    assert_eq!(fs::read_to_string(googles).unwrap(), "// the project's own copy");
}

#[tokio::test]
async fn a_schema_that_is_not_the_shop_is_served_from_several_files() {
    let note = r#"syntax = "proto3"; package notes; import "leadkey/v1/options.proto";
        option (leadkey.v1.table) = { name: "notes" partition_key: "id" };
        message Note {
          option (leadkey.v1.entity) = { key: { partition: "{$tenant}#{title}" } };
          string title = 1;
          string body = 2;
        }"#;
    let service = r#"syntax = "proto3"; package notes; import "leadkey/v1/options.proto"; import "types/note.proto";
        service Notes {
          rpc Save(SaveRequest) returns (Note) { option (leadkey.v1.pattern) = { put: { entity: "Note" } }; }
          rpc Open(OpenRequest) returns (Note) { option (leadkey.v1.pattern) = { get: { entity: "Note" } }; }
        }
        message SaveRequest { Note note = 1; }
        message OpenRequest { string title = 1; }"#;
    let setup = Setup::new(Backend::Engine).schema(service).file("vendor/types/note.proto", note);
    let notes = setup.config("schema.include = ['vendor']").start().await;
    let ann = notes.user("acme", "ann");
    for body in ["first", "second"] {
        let note = json!({"title": "todo", "body": body});
        ann.call("notes.Notes/Save", json!({"note": note})).await.ok();
        let opened = ann.call("notes.Notes/Open", json!({"title": "todo"})).await;
        assert_eq!((opened.ok(), opened.cache()), (note, "bypass"));
    }
}
