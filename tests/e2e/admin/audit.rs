use std::sync::LazyLock;

use leadkey_tests::on_each_backend;

use super::*;

static YESTERDAY: LazyLock<String> =
    LazyLock::new(|| (leadkey_store::clock::since_1970().as_secs() - 86_400).to_string());

pub fn faulty_items() -> Value {
    let in_red = |name: &str, id: &str| json!({"name": name, "team": "red", "TeamPK": "T#acme#TEAM#red", "TeamSK": format!("Ann#{id}")});
    let mut retired = in_red("Ann", "retired");
    retired["retired"] = json!({"BOOL": true});
    json!([
        member("acme", "sound", in_red("Ann", "sound")),
        member("acme", "teamless", json!({"name": "Ann", "legacy": "not in the schema"})),
        member("acme", "expired", json!({"name": "Ann", "team": "red", "expires": {"N": *YESTERDAY}})),
        item("PLAN#gold", "PLAN", json!({})),
        legacy_member("legacy"),
        member("acme", "renamed", in_red("Zoe", "renamed")),
        member("acme", "retired", retired),
        member("acme", "mistyped", json!({"name": "Ann", "team": "red", "age": "forty"})),
        member("acme", "moved", json!({"id": "elsewhere"})),
        item("INVOICE#1", "\u{1b}[2J", json!({})),
        item("TICKET#ownerless", "TICKET", json!({})),
        item("TICKET#odd", "TICKET", json!({"tenant": "acme", "QueuePK": "billing", "QueueSK": "odd"})),
        item("TICKET#half", "TICKET", json!({"tenant": "acme", "QueuePK": "T#acme#QUEUE#billing"})),
        item("acme-19", "VISIT#1", json!({})),
        item("PLAN#listed", "PLAN", json!({"TeamPK": "plans", "TeamSK": "listed"})),
    ])
}

on_each_backend! {
    async fn each_kind_of_fault_is_found_and_nothing_is_changed(backend) {
        let club = club(backend).seed("club", faulty_items()).deploy();
        let audit = json_of(&club, &["audit"]);
        let expected = [
            "missing_index_key T#acme#MEMBER#legacy",
            "missing_index_key TICKET#half",
            "missing_marker T#acme#MEMBER#legacy",
            "no_entity INVOICE#1",
            "no_tenant TICKET#ownerless",
            "undeclared_index PLAN#listed",
            "unlisted_shard acme-19",
            "unrepairable TICKET#odd",
            "wrong_index_key T#acme#MEMBER#renamed",
            "wrong_index_key T#acme#MEMBER#retired",
            "wrong_table_key T#acme#MEMBER#moved",
            "wrong_type T#acme#MEMBER#mistyped",
        ];
        assert_eq!((audit.code, audit.problems()), (Some(1), expected.map(String::from).into()));
        assert_eq!((&audit.summary["items"], &audit.summary["findings"]["wrong_index_key"]), (&json!(15), &json!(2)));
        assert_eq!(audit.summary["usage"]["write_units"], 0.0);
        assert_eq!(items(&club, "club").await.len(), 15);
    }
}

#[test]
fn findings_say_what_is_wrong_and_escape_what_is_stored() {
    let club = club(Backend::Engine).seed("club", faulty_items()).deploy();
    let output = club.run(&["audit", "--table", "club", "--all"]);
    for part in [
        r#"wrong_index_key: Member PK="T#acme#MEMBER#renamed" SK="MEMBER" in `club`: for index `by-team`, `TeamSK` is "Ann#renamed" and should be "Zoe#renamed""#,
        "`age` is stored as S, where the schema has N",
        r#"SK="\u{1b}[2J""#,
    ] {
        assert!(output.stdout.contains(part), "{part} in {}", output.stdout);
    }
    output.failed(&["12 findings, of which `leadkey backfill` repairs 5"]);
}

#[tokio::test]
async fn a_vector_index_that_is_added_later_is_backfilled_but_for_vectors_that_do_not_fit() {
    let tasting = |id, numbers: &[&str]| {
        member("acme", id, json!({"taste": {"L": Vec::from_iter(numbers.iter().map(|n| json!({"N": n})))}}))
    };
    let club =
        club(Backend::Engine).seed("club", json!([tasting("fits", &["1", "0"]), tasting("short", &["1"])])).deploy();
    club.write("schema.proto", with_vectors());
    club.run(&["table", "apply"]).ok();
    assert_eq!(json_of(&club, &["backfill"]).problems(), ["wrong_type T#acme#MEMBER#short"]);
    assert_eq!(items(&club, "club").await[0]["TastePK"]["S"], "T#acme#TASTE");
}

#[test]
fn people_are_shown_the_first_findings_of_each_kind() {
    let club = club(Backend::Engine).seed("club", legacy_members(30)).deploy();
    let printed = club.run(&["audit"]).stdout;
    let (_, kind) = printed.split_once("error: missing_marker: 30 Member, in `email`").unwrap();
    assert_eq!(
        kind.lines().skip(1).take_while(|line| line.starts_with(' ')).filter(|it| it.contains("PK=")).count(),
        3
    );
    assert_eq!(club.run(&["audit", "--all"]).stdout.matches("missing_marker: Member").count(), 30);
}

#[tokio::test]
async fn what_the_gateway_wrote_has_no_findings() {
    let club = club(Backend::Engine).start().await;
    let ann = club.user("acme", "ann");
    for (id, retired) in [("a", false), ("b", true), ("c", false)] {
        ann.call("CreateMember", json!({"id": id, "name": id, "team": "red", "email": id, "retired": retired}))
            .await
            .ok();
    }
    ann.call("DeleteMember", json!({"id": "c"})).await.ok();
    ann.call("CreateTicket", json!({"id": "1", "queue": "billing"})).await.ok();
    assert!(club.run(&["audit"]).ok().starts_with("Read 4 items: 2 Member, 1 Ticket, 1 expired or deleted.\n"));
}

#[test]
fn tables_are_named_as_the_configuration_has_them() {
    let shared = club(Backend::Engine).write();
    shared.run(&["audit"]).failed(&["table `club` does not exist"]);
    shared.run(&["audit", "--table", "clubs"]).failed(&["no table `clubs`"]);
    shared.run(&["audit", "--table", "club_uniques"]).failed(&["is Leadkey's own"]);
    shared.run(&["backfill", "--tenant", "acme"]).failed(&["leave out --tenant"]);

    let own = club(Backend::Engine).config("tables.club = 'club-{tenant}'").write();
    own.run(&["table", "apply", "--tenant", "acme"]).ok();
    let file = own.write("members.json", legacy_members(2).to_string());
    own.run(&["load", "--table", "club", "--tenant", "acme", file.to_str().unwrap()]).ok();
    own.run(&["audit"]).failed(&["--tenant"]);
    assert_eq!(json_of(&own, &["backfill", "--tenant", "acme"]).summary["repaired"]["unique_markers"], 2);
    own.run(&["audit", "--tenant", "acme"]).ok();
}

mod published {
    use super::*;

    #[test]
    #[ignore = "needs the published models"]
    fn the_online_shop_has_one_row_that_lacks_its_index_keys() {
        let shop = model(Backend::Dynoxide, "an-online-shop", "OnlineShop");
        let audit = json_of(&shop, &["audit"]);
        assert_eq!(audit.problems(), ["missing_index_key p#99887"]);
        assert_eq!(audit.findings[0]["key"]["SK"]["S"], "w#12376");
        assert_eq!(json_of(&shop, &["backfill"]).summary["repaired"]["index_keys"], 1);
        shop.run(&["audit"]).ok();
    }
}
