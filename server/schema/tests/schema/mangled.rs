//! Whatever a schema says, compiling it ends with a plan or with problems.

use fastrand::Rng;

use crate::{compile, pick};

const FIELDS: &str = "string id = 1; int64 n = 2; repeated string tags = 3; google.protobuf.Timestamp at = 4;
    google.protobuf.Struct data = 5; map<string, int32> counts = 6;";

fn with(pattern: &str) -> Result<(), String> {
    let declarations = format!(
        r#"message A {{ option (leadkey.v1.entity) = {{ key: {{ partition: "{{$tenant}}" sort: "{{id}}" }} }};
        {FIELDS} }}
        service S {{ rpc M(A) returns (A) {{ option (leadkey.v1.pattern) = {{ {pattern} }}; }} }}"#
    );
    compile(&declarations).map(drop).map_err(|problems| problems.to_string())
}

/// A sound text with a few of its words replaced, dropped or doubled.
fn mutated(random: &mut Rng, sound: &str, words: &str) -> Vec<String> {
    let words: Vec<_> = words.split(' ').collect();
    let mut text: Vec<_> = sound.split(' ').collect();
    for _ in 0..random.usize(1..3) {
        let at = random.usize(..text.len());
        text.splice(
            at..at + random.usize(..2),
            (0..random.usize(..2)).map(|_| pick(random, &words)).collect::<Vec<_>>(),
        );
    }
    text.into_iter().map(Into::into).collect()
}

#[test]
fn mangled_expressions_compile_or_are_refused() {
    let words = "id n tags at data.a counts['a'] tags[0] tags[99999999999999999999] :id :n :tags $now $each \
                 $claims.a @a.b ( ) [ ] , = <> < + - -- 1e999 'é' ' é AND OR NOT IN BETWEEN SET ADD size( if_not_exists( true .";
    let sound = [
        ("query", "filter", "n BETWEEN 1 AND :n + 2 AND NOT ( contains( tags , :id ) OR size( data.a ) IN ( 1 , 2 ) )"),
        ("query", "where", "id >= :id AND begins_with( id , 'a' )"),
        ("update", "apply", "SET tags = list_append( tags , [ :id ] ) , at = $now + 1 ADD n 1 REMOVE counts['a']"),
    ];
    let mut random = Rng::with_seed(1);
    let method = |number| {
        let (verb, option, text) = pick(&mut random, &sound);
        let text = mutated(&mut random, text, words).join(" ");
        format!(
            "rpc M{number}(A) returns (A) {{ option (leadkey.v1.pattern).{verb} = \
             {{ entity: \"A\" {option}: \"{text}\" }}; }}\n"
        )
    };
    let entity = r#"option (leadkey.v1.entity) = { key: { partition: "{$tenant}" sort: "{id}" } };"#;
    let schema = |methods| format!("message A {{ {entity} {FIELDS} }} service S {{ {methods} }}");
    let problems = problems_in((0..1500).map(method).collect(), schema);
    assert!((300..1450).contains(&problems), "{problems}");
}

/// A few at a time, as a schema's problems are counted only up to a hundred.
fn problems_in(declarations: Vec<String>, schema: impl Fn(String) -> String) -> usize {
    let failures = declarations.chunks(75).filter_map(|some| compile(&schema(some.concat())).err());
    failures.map(|problems| problems.0.len()).sum()
}

#[test]
fn mangled_templates_compile_or_are_refused() {
    let words = "{ } | : # é id n at tags $tenant $shard escaped lower desc pad pad:99 plain or_empty {n} {id}";
    let (mut random, mut entities) = (Rng::with_seed(2), Vec::new());
    for number in 0..400 {
        let sort = mutated(&mut random, "A # { id | escaped } # { n | pad : 4 | desc } { at }", words).concat();
        let key = format!(r#"key: {{ partition: "{number}#{{$tenant}}" sort: "{sort}" }}"#);
        entities.push(format!("message A{number} {{ option (leadkey.v1.entity) = {{ {key} }}; {FIELDS} }}\n"));
    }
    let problems = problems_in(entities, |entities| entities);
    assert!((100..390).contains(&problems), "{problems}");
}

#[test]
fn expressions_past_the_limits_are_refused_and_those_within_them_compile() {
    let filter = |text: String| with(&format!(r#"get: {{ entity: "A" filter: "{text}" }}"#));
    let nested = |depth| format!("{}n = 1{}", "(".repeat(depth), ")".repeat(depth));
    filter(nested(60)).unwrap();
    for deep in [nested(2000), format!("{}n = 1", "NOT ".repeat(1000)), format!("n = 1{}", "+1".repeat(2000))] {
        assert!(filter(deep).unwrap_err().contains("nests more than 64 deep"));
    }
    assert!(filter(["n = 1"; 500].join(" OR ")).unwrap_err().contains("longer than 4096 bytes"));
    // This must not take time that doubles with each level.
    filter(format!("n IN ({}n{})", "if_not_exists(n, ".repeat(60), ")".repeat(60))).unwrap();
    let list = |length| filter(format!("n IN [{}]", vec!["1"; length].join(",")));
    list(100).unwrap();
    assert!(list(101).unwrap_err().contains("more than 100 values"));
}

#[test]
fn a_sixty_fifth_field_scope_is_refused() {
    let field = |number| format!("string f{number} = {number} [(leadkey.v1.field).read_scopes = \"s{number}\"];");
    let entity = |count| {
        let key = r#"option (leadkey.v1.entity) = { key: { partition: "{$tenant}" sort: "A" } };"#;
        compile(&format!("message A {{ {key} {} }}", String::from_iter((1..=count).map(field))))
    };
    entity(64).unwrap();
    assert_eq!(entity(65).unwrap_err().0[0].message, "fields name more than 64 different scopes");
}

#[test]
fn a_table_that_dynamodb_would_not_create_is_refused() {
    let (long, many) = ("a".repeat(256), Vec::from_iter((0..101).map(|number| format!("\"a{number}\""))).join(","));
    for (table, rule) in [
        (format!("sort_key: \"{long}\""), "1 to 255 bytes"),
        (format!("ttl_attribute: \"{long}\""), "1 to 255 bytes"),
        (format!("index: {{ name: \"GSI1\" partition_key: \"A\" include: [{many}] }}"), "include"),
    ] {
        let declared = format!("option (leadkey.v1.table) = {{ name: \"other\" partition_key: \"PK\" {table} }};");
        assert!(compile(&declared).unwrap_err().0[0].message.contains(rule), "{table}");
    }
}
