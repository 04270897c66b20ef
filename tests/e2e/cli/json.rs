//! What a person writes in JSON reaches the server as it was written.

use leadkey_grpc::client::encode;
use leadkey_schema::Schema;
use leadkey_tests::{Dev, leadkey, run};
use prost::Message;
use prost_reflect::DynamicMessage;
use serde_json::Value;

/// A parser that is not correctly rounded reads the next double down.
const THIRD: &str = "100.33333333333333";

const SCHEMA: &str = r#"
    syntax = "proto3";
    import "leadkey/v1/options.proto";
    import "google/protobuf/field_mask.proto";
    import "google/protobuf/struct.proto";
    option (leadkey.v1.table) = { name: "app" partition_key: "PK" };
    message Meter {
      option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#{id}" } };
      string id = 1;
      double level = 2;
      google.protobuf.Struct extra = 3;
      string claimed = 4 [(leadkey.v1.field).encoding = NUMBER];
    }
    message Masked {
      google.protobuf.FieldMask update_mask = 1;
      repeated Masked requests = 2;
      map<string, google.protobuf.FieldMask> by_name = 3;
      string note = 4;
    }
    service Meters {
      rpc Put(Meter) returns (Meter) {
        option (leadkey.v1.pattern) = { put: { entity: "Meter" apply: "SET claimed = $claims.level" } };
      }
    }"#;

#[tokio::test]
async fn a_double_is_sent_exactly_by_call_and_explain_and_in_a_claim() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("meters.proto");
    std::fs::write(&file, SCHEMA).unwrap();
    let file = file.to_str().unwrap();
    let request = format!(r#"{{"id": "m", "level": {THIRD}, "extra": {{"level": {THIRD}}}}}"#);
    let call = ["Put", &request, "--claim", &format!("level={THIRD}")];

    // The output is searched as text, since parsing it could hide the same fault.
    let printed = Dev::start(&[file]).await.run(&[&["call"], &call[..]].concat()).ok();
    assert_eq!(printed.matches(THIRD).count(), 3, "{printed}");
    let explained = run(leadkey().args(["explain", "--json", "--schema", file]).args(call)).ok();
    let requests = explained.parse::<Value>().unwrap()["requests"].to_string();
    assert_eq!(requests.matches(&format!(r#"{{"N":"{THIRD}"}}"#)).count(), 3, "{requests}");
}

fn masked(json: &str) -> Result<DynamicMessage, serde_json::Error> {
    let kind = Schema::from_sources(&[("meters.proto", SCHEMA)]).unwrap().pool.get_message_by_name("Masked").unwrap();
    Ok(DynamicMessage::decode(kind.clone(), encode(kind, json)?).unwrap())
}

fn paths(message: &DynamicMessage) -> Vec<String> {
    let mask = message.get_field_by_name("update_mask").unwrap();
    mask.as_message().unwrap().transcode_to::<prost_reflect::prost_types::FieldMask>().unwrap().paths
}

#[test]
fn a_mask_keeps_what_it_has_between_backticks() {
    for (mask, expected) in [
        ("labels.`Ann Example`", &["labels.`Ann Example`"][..]),
        ("labels.`a_b`,createTime", &["labels.`a_b`", "create_time"]),
        ("byName.`a,B.c`.firstName,labels.`É 12`", &["by_name.`a,B.c`.first_name", "labels.`É 12`"]),
        ("labels.`A``B`,labels.``", &["labels.`A``B`", "labels.``"]),
        (r"labels.\u0060A\u0060", &["labels.`A`"]),
        ("labels.`Never closed", &["labels.`Never closed"]),
    ] {
        assert_eq!(paths(&masked(&format!(r#"{{"updateMask": "{mask}"}}"#)).unwrap()), expected);
    }
    assert!(masked(r#"{"update_mask": "by_name.`A`"}"#).unwrap_err().to_string().contains("field mask"));
}

#[test]
fn masks_are_found_at_any_depth_and_other_text_is_left_alone() {
    let json = r#"{"note": "`65 A`", "requests": [{"update_mask": "a.`B_`"}], "by_name": {"`k`": "a.`C_`"}}"#;
    let text = String::from_utf8_lossy(&masked(json).unwrap().encode_to_vec()).into_owned();
    assert!(["`65 A`", "a.`B_`", "a.`C_`", "`k`"].iter().all(|part| text.contains(part)), "{text}");
}
