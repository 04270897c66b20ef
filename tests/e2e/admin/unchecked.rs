//! Indexes of tables that are not compared with the schema at the start, since each tenant has its own.

use leadkey_tests::{Fault, Sidecar};

use super::*;

#[tokio::test]
async fn an_index_is_not_read_until_it_has_been_compared_with_the_schema() {
    let schema = include_str!("club.proto");
    let narrow = schema.replace(r#"sort_key: "TeamSK""#, r#"sort_key: "TeamSK" keys_only: true"#);
    let deployment = club(Backend::Proxied).config("tables.club = 'club-{tenant}'").deploy();
    for (tenant, schema) in [("narrow", narrow.as_str()), ("whole", schema)] {
        deployment.write("schema.proto", schema);
        deployment.run(&["table", "apply", "--tenant", tenant]).ok();
    }
    let club = Sidecar::start(deployment).await;
    let [narrow, whole] = ["narrow", "whole"].map(|tenant| club.user(tenant, "ann"));
    for caller in [&narrow, &whole] {
        caller.call("CreateMember", json!({"id": "1", "name": "Ann", "team": "red"})).await.ok();
    }

    club.proxy().always("DescribeTable", Fault::Denied);
    for caller in [&narrow, &whole] {
        caller.call("ListTeam", json!({"team": "red"})).await.refused("BACKEND_UNAVAILABLE");
    }
    assert!(club.log().contains("needs `dynamodb:DescribeTable`"), "{}", club.log());

    club.proxy().heal();
    narrow.call("ListTeam", json!({"team": "red"})).await.refused("BACKEND_UNAVAILABLE");
    assert_eq!(team(&whole, "red").await, ["1"]);
}
