use leadkey_tests::{leadkey, repository, run};

use super::{Folder, list, parsed, schemas_in, text};

fn designs() -> String {
    std::fs::read_to_string(repository().join("tests/e2e/design/warnings.proto")).unwrap()
}

#[test]
fn weak_designs_are_warned_of_at_their_line_and_sound_ones_are_not() {
    let designs = designs();
    let verdict = parsed(&Folder::with(&[("app.proto", &designs)]).run("check app.proto --json").ok());
    let marked = designs.lines().zip(1..).filter_map(|(line, number)| Some((number, line.split_once("// warns ")?.1)));
    let found = list(&verdict, "findings").iter().map(|it| (it["line"].as_u64().unwrap(), text(it, "name")));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(marked));
    assert_eq!(verdict["sound"], true);
}

#[test]
fn a_warning_shows_its_line_and_its_fix_and_does_not_fail() {
    let output = Folder::with(&[("app.proto", &designs())]).run("check app.proto");
    for shown in [
        "app.proto:17:18: warning[unused-index]: no method reads index `Idle`",
        "is only the tenant and a date",
        "`#{$shard}` with `shards: { count: 8 by: \"id\" }`",
        "includes `avatar`, which no method",
        "`Due` leaves it out; `CreateTask` can create one",
        "query index `Half`, and move this to `where`",
        "declare the method as `delete`, with the check as its `condition`",
    ] {
        assert!(output.stderr.contains(shown), "{shown} in {}", output.stderr);
    }
    assert!(output.ok().contains("Warnings: "));
}

#[test]
fn the_examples_have_no_warning() {
    for schema in schemas_in("examples") {
        let output = run(leadkey().arg("check").arg(schema));
        assert_eq!((output.code, &*output.stderr), (Some(0), ""));
    }
}

#[test]
fn an_unsound_schema_gives_its_problems_as_json() {
    let folder = Folder::with(&[("app.proto", &designs().replace("{code}", "{cod}"))]);
    let output = folder.run("check app.proto --json");
    let verdict = parsed(&output.stdout);
    let first = &verdict["findings"][0];
    assert_eq!((output.code, &verdict["sound"], text(first, "level")), (Some(1), &false.into(), "error"));
    assert_eq!((text(first, "file"), text(first, "hint")), ("app.proto", "did you mean `code`?"));

    let verdict = parsed(&folder.run("check --config absent.toml --json").stdout);
    assert!(text(&verdict, "error").contains("absent.toml"));
}

#[test]
fn a_hint_proposes_no_more_included_attributes_than_an_index_may_have() {
    for (count, hint) in [(20, "or include those too"), (21, "or leave out `include`")] {
        let fields = String::from_iter((1..=count).map(|at| format!("string f{at} = {};", at + 1)));
        let schema = format!(
            r#"syntax = "proto3"; import "leadkey/v1/options.proto";
            option (leadkey.v1.table) = {{ name: "app" partition_key: "PK" index: {{ name: "Wide" partition_key: "W" include: "f1" }} }};
            message A {{
              option (leadkey.v1.entity) = {{ key: {{ partition: "{{$tenant}}#{{id}}" }} index: {{ name: "Wide" partition: "{{$tenant}}#{{id}}" }} }};
              string id = 1 [(leadkey.v1.field).key_only = true]; {fields}
            }}
            service S {{ rpc Find(A) returns (A) {{ option (leadkey.v1.pattern) = {{ query: {{ entity: "A" index: "Wide" }} }}; }} }}"#
        );
        let printed = Folder::with(&[("app.proto", &schema)]).run("check app.proto").stderr;
        assert!(printed.contains(hint), "{printed}");
    }
}
