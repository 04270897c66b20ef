//! The size and depth of a schema. Those of its expressions are tried in the `schema` crate too.

use leadkey_tests::Output;

use super::*;

pub fn check(schema: &str) -> Output {
    Setup::new(Backend::Engine).schema(schema).capped().write().run(&["check"])
}

/// Finds the edge at `most`, and the same refusal at `far`.
#[track_caller]
pub fn assert_limit(most: usize, far: usize, cause: &str, check: impl Fn(usize) -> Output) {
    check(most).ok();
    check(most + 1).failed(&[cause]);
    check(far).failed(&[cause]);
}

pub fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    String::from_iter((0..count).map(|at| line(at) + "\n"))
}

#[test]
fn its_files_have_four_megabytes() {
    let padded = |bytes: usize| check(&format!("{SCHEMA}{}", " ".repeat(bytes - SCHEMA.len())));
    assert_limit(4 << 20, 40 << 20, "past 4 MB", padded);
    Setup::new(Backend::Engine).schema_file("/dev/zero").capped().write().run(&["check"]).failed(&["past 4 MB"]);
}

#[test]
fn it_has_a_thousand_entities() {
    let key = |at| format!(r#"key: {{ partition: "{{$tenant}}#E{at}" sort: "E{at}" }}"#);
    let entity = |at| format!("message E{at} {{ option (leadkey.v1.entity) = {{ {} }}; }}", key(at));
    assert_limit(1000, 3000, "more than 1000 entities", |count| {
        check(&format!("{SCHEMA}{}", lines(count - 2, entity)))
    });
}

/// These two overflowed the stack, which on a reload ended a sidecar that was serving.
#[tokio::test]
async fn chains_of_messages_and_of_imports_have_a_length() {
    let chained = |length: usize| {
        let links = lines(length - 2, |at| format!("message M{at} {{ M{} next = 1; }}", at + 1));
        format!("{}{links}message M{} {{}}", SCHEMA.replace("Node tree", "M0 tree"), length - 2)
    };
    assert_limit(100, 10_000, "inside 100 other kinds", |length| check(&chained(length)));

    let importing = |length: usize| {
        let schema = SCHEMA.replace("package limits.v1;", r#"package limits.v1; import "1.proto";"#);
        (1..=length).fold(Setup::new(Backend::Engine).schema(&schema).capped(), |setup, at| {
            let import = if at < length { format!(r#"import "{}.proto";"#, at + 1) } else { String::new() };
            setup.file(&format!("{at}.proto"), format!(r#"syntax = "proto3"; {import}"#))
        })
    };
    assert_limit(64, 3000, "more than 64 imports", |length| importing(length).write().run(&["check"]));

    // A reload has the smaller stack of another thread.
    let mut sidecar = importing(64).start().await;
    sidecar.reload().await.unwrap();
    sidecar.write("schema.proto", chained(100));
    sidecar.reload().await.unwrap();
    sidecar.write("schema.proto", chained(10_000));
    assert!(sidecar.reload().await.unwrap_err().contains("inside 100"));
    sidecar.user("acme", "ann").call("Put", a_box(json!({}))).await.ok();
}

#[test]
fn an_expression_has_a_length_a_depth_and_short_lists() {
    let filter = |more: String| check(&SCHEMA.replace("price > :least", &format!("price > :least AND {more}")));
    assert_limit(4096, 1_000_000, "4096 bytes", |bytes| filter(format!("text = '{}'", "x".repeat(bytes - 28))));
    assert_limit(100, 1000, "100 values", |count| filter(format!("weight IN [{}]", vec!["1"; count].join(","))));
    let nested = |depth| filter(format!("{}weight = 1{}", "(".repeat(depth), ")".repeat(depth)));
    nested(60).ok();
    nested(65).failed(&["64 deep"]);
    nested(2000).failed(&["64 deep"]);
}

#[test]
fn a_page_limit_and_a_cache_have_a_greatest_value() {
    let limit = |most| check(&SCHEMA.replace(r#":weights" }"#, &format!(r#":weights" limit: {most} }}"#)));
    assert_limit(10_000, i32::MAX as usize, "10000", limit);
    assert_limit(86_400, 1 << 50, "up to a day", |seconds| {
        check(&SCHEMA.replace(r#""1s""#, &format!(r#""{seconds}s""#)))
    });
}

#[test]
fn it_has_so_many_methods_fields_and_scopes() {
    let get = |at| {
        format!(r#"rpc G{at}(Key) returns (Box) {{ option (leadkey.v1.pattern) = {{ get: {{ entity: "Box" }} }}; }}"#)
    };
    assert_limit(5000, 7000, "more than 5000 methods", |count| {
        check(&format!("{SCHEMA} service More {{ {} }}", lines(count - SCHEMA.matches("rpc ").count(), get)))
    });
    assert_limit(2000, 20_000, "more than 2000 fields", |count| {
        check(&with_fields(count - 8, |at| format!("string f{at} = {};", 20_000 + at)))
    });
    assert_limit(64, 1000, "more than 64 different scopes", |count| {
        check(&with_fields(count, |at| {
            format!(r#"string f{at} = {} [(leadkey.v1.field).read_scopes = "s{at}"];"#, 9 + at)
        }))
    });
}

/// The schema, with more fields in `Box`.
pub fn with_fields(count: usize, field: impl Fn(usize) -> String) -> String {
    SCHEMA.replace("Node tree = 4;", &format!("Node tree = 4; {}", lines(count, field)))
}

#[test]
fn the_large_fields_of_an_entity_have_60_megabytes() {
    let large =
        |at| format!(r#"bytes f{at} = {} [(leadkey.v1.field).large = {{ max_size: "1MB" compress: true }}];"#, 9 + at);
    assert_limit(60, 1500, "more than 60MB together", |count| check(&with_fields(count, large)));
}
