//! How each type is stored, and how what others stored is read.

use leadkey_tests::on_each_backend;
use serde_json::{Map, Value, json};

use super::{assert_blames, assert_has, serve, serve_over};

/// Each field's value in JSON, and its attribute.
fn samples() -> Value {
    json!({
        "name": ["é\u{0}\"", {"S": "é\u{0}\""}],
        "count": ["-9223372036854775808", {"N": "-9223372036854775808"}],
        "size": ["18446744073709551615", {"N": "18446744073709551615"}],
        "small": [-1, {"N": "-1"}],
        "ratio": [0.1, {"N": "0.1"}],
        "rough": [0.25, {"N": "0.25"}],
        "flag": [true, {"BOOL": true}],
        "data": ["AP8=", {"B": "AP8="}],
        "colour": ["RED", {"S": "r"}],
        "colour_number": ["GREEN", {"N": "2"}],
        "maybe": [0, {"N": "0"}],
        "wrapped": ["0", {"N": "0"}],
        "decimal": ["1234567890123456789.0123456789012345678", {"N": "1234567890123456789.0123456789012345678"}],
        "text_number": ["-12", {"S": "-12"}],
        "list": [[2, 0, 2], {"L": [{"N": "2"}, {"N": "0"}, {"N": "2"}]}],
        "names": [["a", "b"], {"SS": ["a", "b"]}],
        "numbers": [["2", "10"], {"NS": ["2", "10"]}],
        "blobs": [["AA=="], {"BS": ["AA=="]}],
        "by_number": [{"-1": "a"}, {"M": {"-1": {"S": "a"}}}],
        "inner": [{"n": 1, "more": [{"n": 2}]}, {"M": {"N": {"S": "1"}, "more": {"L": [{"M": {"N": {"S": "2"}}}]}}}],
        "object": [{"a": [null, 1.5, {}]}, {"M": {"a": {"L": [{"NULL": true}, {"N": "1.5"}, {"M": {}}]}}}],
        "anything": [false, {"BOOL": false}],
        "time": ["2030-01-02T03:04:05Z", {"S": "2030-01-02T03:04:05.000000Z"}],
        "seconds": ["1969-12-31T23:59:59Z", {"N": "-1"}],
        "millis": ["1970-01-01T00:00:01.500Z", {"N": "1500"}],
        "formatted": ["2030-01-02T03:04:00Z", {"S": "02/01/2030 03:04"}],
        "day": [{"year": 2030, "month": 1, "day": 2}, {"S": "2030-01-02"}],
        "span": ["-1.500s", {"N": "-1.5"}],
        "left": [0, {"N": "0"}],
    })
}

fn side(side: usize) -> Map<String, Value> {
    samples().as_object().unwrap().iter().map(|(name, pair)| (name.clone(), pair[side].clone())).collect()
}

on_each_backend! {
    async fn every_type_is_stored_in_its_documented_form_and_reads_back_exactly(backend) {
        let (mut sidecar, ann) = serve(backend, "values").await;
        let (mut sent, mut item) = (Value::from(side(0)), Value::from(side(1)));
        (sent["id"], item["PK"]) = ("1".into(), json!({"S": "T#acme#1"}));
        assert_eq!(ann.call("Put", sent.clone()).await.ok(), sent);
        assert_eq!(ann.call("Get", json!({"id": "1"})).await.ok(), sent);
        assert_eq!(sidecar.items("app").await, [item]);
    }

    async fn a_value_that_dynamodb_cannot_hold_exactly_is_refused_by_field(backend) {
        let (_sidecar, ann) = serve(backend, "values").await;
        let deep = (0..33).fold(json!(1), |inner, _| json!([inner]));
        let unfit = [
            ("decimal", json!("1".repeat(39))),
            ("decimal", json!("1e126")),
            ("ratio", json!("NaN")),
            ("ratio", json!(1e-200)),
            ("colour", json!(7)),
            ("day", json!({"year": 2030, "month": 2, "day": 30})),
            ("object", json!({"": 1})),
            ("anything", deep),
        ];
        for (field, value) in unfit {
            assert_blames(&ann.call("Put", json!({"id": "1", field: value})).await, field);
        }
    }

    async fn a_stored_number_that_does_not_fit_its_field_is_never_rounded(backend) {
        let unfit = [("count", "9223372036854775808"), ("size", "-1"), ("small", "1.5"), ("rough", "1e100")];
        let items = unfit.map(|(field, number)| json!({"PK": {"S": format!("T#acme#{field}")}, field: {"N": number}}));
        let (_sidecar, ann) = serve_over(backend, "values", json!(items)).await;
        for (field, _) in unfit {
            ann.call("Get", json!({"id": field})).await.refused("BAD_STORED_ITEM").saying(field);
            // A write that does not need the old value repairs it.
            ann.call("Update", json!({"all": {"id": field, field: 1}})).await.ok();
        }
    }

    async fn absent_and_null_attributes_are_defaults_in_responses_and_expressions(backend) {
        let mut nulls = Value::from_iter(side(1).into_iter().map(|(name, _)| (name, json!({"NULL": true}))));
        nulls["PK"] = json!({"S": "T#acme#null"});
        nulls.as_object_mut().unwrap().remove("anything");
        let (_sidecar, ann) = serve_over(backend, "values", json!([nulls, {"PK": {"S": "T#acme#absent"}}])).await;
        for id in ["null", "absent"] {
            assert_eq!(ann.call("GetIfBlank", json!({"id": id})).await.ok(), json!({"id": id}));
            assert_eq!(
                ann.call("Touch", json!({"id": id})).await.ok(),
                json!({"id": id, "size": "1", "names": ["x"], "odd": id})
            );
        }
    }

    async fn reserved_words_and_punctuation_are_ordinary_attribute_names(backend) {
        let (mut sidecar, ann) = serve(backend, "values").await;
        ann.call("Put", json!({"id": "1"})).await.ok();
        ann.call("Touch", json!({"id": "1"})).await.ok();
        ann.call("Update", json!({"all": {"id": "1", "name": "n", "data": "AA==", "count": 1}})).await.ok();
        assert_has(
            &sidecar.items("app").await[0],
            json!({"a.b #c:d[0]": {"S": "1"}, "size": {"N": "1"}, "name": {"S": "n"}}),
        );
    }

    async fn writing_back_what_was_read_keeps_the_spelling_that_other_code_chose(backend) {
        let item = json!({
            "PK": {"S": "T#acme#1"}, "name": {"S": ""}, "count": {"NULL": true}, "list": {"L": []},
            "by_number": {"M": {}}, "text_number": {"S": "007"},
            "time": {"S": "2030-01-02T04:04:05.123456789+01:00"}, "seconds": {"N": "1.5"},
            "ratio": {"N": "0.12345678901234567890123"},
            "inner": {"M": {"unknown": {"S": "u"}, "times": {"L": [{"N": "1.25"}]}}},
            "object": {"M": {"set": {"SS": ["a"]}, "bytes": {"B": "AA=="}, "big": {"N": "9007199254740993"}}},
        });
        let (mut sidecar, ann) = serve_over(backend, "values", json!([item])).await;
        let read = ann.call("Get", json!({"id": "1"})).await.ok();
        ann.call("Put", read.clone()).await.ok();
        ann.call("Update", json!({"all": read})).await.ok();
        assert_eq!(sidecar.items("app").await, [item]);
    }
}
