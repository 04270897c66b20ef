use leadkey_tests::{Fault, Gate, Sidecar, eventually, on_each_backend, on_engine_and_dynoxide};

use super::*;

pub const ERASE: [&str; 5] = ["tenant", "erase", "acme", "--confirm", "acme"];
const TABLES: [&str; 3] = ["club", "club_uniques", "leadkey_receipts"];

/// Five items, a marker and a receipt.
pub async fn populate(club: &Sidecar, tenant: &str) {
    let caller = club.user(tenant, "ann");
    caller.with_idempotency_key("1").call("CreateMember", json!({"id": "live", "email": "a"})).await.ok();
    caller.call("CreateMember", json!({"id": "deleted"})).await.ok();
    caller.call("DeleteMember", json!({"id": "deleted"})).await.ok();
    caller.call("CreateTicket", json!({"id": format!("t{}", tenant.len()), "queue": "billing"})).await.ok();
    // Too long ago for any backend to sweep it.
    put(club, member(tenant, "expired", json!({"expires": {"N": "1000"}, "age": "of the wrong type"}))).await;
    put(club, item(&format!("{tenant}-19"), "VISIT#1", json!({}))).await;
}

pub async fn everything(club: &Deployment) -> Vec<Value> {
    let mut all = Vec::new();
    for table in TABLES {
        all.extend(items(club, table).await);
    }
    sorted(all)
}

on_each_backend! {
    async fn a_tenant_is_exported_and_erased_from_every_table_and_no_other_is(backend) {
        let club = club(backend).seed("club", json!([item("PLAN#acme", "PLAN", json!({}))])).start().await;
        for neighbour in ["acme1", "acme-eu", "acme-1-2"] {
            populate(&club, neighbour).await;
        }
        let others = everything(&club).await;
        populate(&club, "acme").await;
        let (all, folder) = (everything(&club).await, club.path("acme"));

        let dry_run = json_of(&club, &ERASE[..3]).summary;
        assert_eq!((&dry_run["items"], &dry_run["dry_run"]), (&json!(7), &json!(true)));
        assert_eq!(dry_run["tables"][0]["entities"], json!({"Member": 3, "Ticket": 1, "Visit": 1}));
        assert_eq!(json_of(&club, &["tenant", "export", "acme", "--dry-run"]).summary["tables"], dry_run["tables"]);
        club.run(&["tenant", "erase", "acme", "--confirm", "acme1"]).failed(&["nothing was deleted"]);
        club.run(&["tenant", "export", "acme", "--to", folder.to_str().unwrap()]).ok();
        assert_eq!(everything(&club).await, all);

        let erased = json_of(&club, &ERASE);
        assert_eq!((erased.code, &erased.summary["tables"]), (Some(0), &dry_run["tables"]));
        assert_eq!((&erased.summary["passes"], &erased.summary["verified"]), (&json!(2), &json!(true)));
        assert_eq!(everything(&club).await, others);

        let loaded = TABLES.map(|table| json_of(&club, &["load", "--table", table, folder.join(table).to_str().unwrap()]));
        assert_eq!(loaded.map(|load| load.summary["items"].clone()), [5, 1, 1]);
        assert_eq!(everything(&club).await, all);
    }
}

#[tokio::test]
async fn a_table_of_the_tenants_own_is_emptied_of_all_but_another_tenants_items() {
    let deployment = club(Backend::Dynoxide).config("tables.club = 'club-{tenant}'").deploy();
    deployment.run(&["table", "apply", "--tenant", "acme", "--tenant", "globex"]).ok();
    let club = Sidecar::start(deployment).await;
    let stray = member("globex", "stray", json!({}));
    let file = club
        .write("items.json", json!([item("PLAN#1", "PLAN", json!({})), item("?", "?", json!({})), stray]).to_string());
    for tenant in ["acme", "globex"] {
        club.user(tenant, "ann").call("CreateMember", json!({"id": "1", "email": "a"})).await.ok();
        club.run(&["load", "--table", "club", "--tenant", tenant, file.to_str().unwrap()]).ok();
    }
    club.run(&ERASE).failed(&["1 items that may be the tenant's"]);
    assert_eq!((items(&club, "club-acme").await, items(&club, "club-acme_uniques").await), (vec![stray], vec![]));
    assert_eq!((items(&club, "club-globex").await.len(), items(&club, "club-globex_uniques").await.len()), (4, 1));
    assert_eq!(json_of(&club, &["tenant", "erase", "initech", "--confirm", "initech"]).summary["items"], 0);
}

#[tokio::test]
async fn the_receipts_of_another_deployment_are_neither_exported_nor_erased() {
    let club = club(Backend::Dynoxide).start().await;
    let ann = club.user("acme", "ann").with_idempotency_key("1");
    ann.call("CreateTicket", json!({"id": "1", "queue": "billing"})).await.ok();
    let other = super::club(Backend::Dynoxide)
        .config(&format!("tables.club = 'other'\nbackend.endpoint = '{}'", club.url().unwrap()))
        .deploy();
    let folder = other.path("acme");
    assert_eq!(json_of(&other, &["tenant", "export", "acme", "--to", folder.to_str().unwrap()]).summary["items"], 0);
    other.run(&ERASE).ok();
    assert_eq!(items(&club, "leadkey_receipts").await.len(), 1);
}

#[tokio::test]
async fn an_item_that_names_the_tenant_and_fits_no_entity_is_left_and_fails_the_command() {
    let kept = [item("T#acme#INVOICE#1", "INVOICE", json!({})), item("T#acmeco#INVOICE#1", "INVOICE", json!({}))];
    let club = club(Backend::Engine).seed("club", json!([kept[0], kept[1], legacy_member("a")])).deploy();
    let output = club.run(&ERASE);
    assert!(output.stdout.contains("T#acme#INVOICE#1") && !output.stdout.contains("acmeco"), "{}", output.stdout);
    assert!(output.stdout.contains("1 that only look like the tenant's stay there"), "{}", output.stdout);
    output.failed(&["1 items that may be the tenant's were left out"]);
    assert_eq!(items(&club, "club").await, sorted(kept));
}

/// Each marker holds the key of its item, and stayed once the schema no longer named its table.
#[tokio::test]
async fn the_markers_of_a_field_that_is_no_longer_unique_are_erased_too() {
    let members = ["acme", "globex"].map(|tenant| member(tenant, "1", json!({"email": "a"})));
    let stranger = json!({"id": {"S": "acme#1"}, "note": {"S": "not a marker"}});
    let club = club(Backend::Dynoxide).seed("club", json!(members)).seed("club_uniques", json!([stranger])).deploy();
    club.run(&["backfill"]).ok();
    club.write("schema.proto", include_str!("club.proto").replace(r#"unique: "email""#, ""));
    club.run(&ERASE).ok();
    let left = items(&club, "club_uniques").await;
    assert!(left.len() == 2 && left.contains(&stranger) && json!(left).to_string().contains("globex"), "{left:?}");
}

#[test]
fn a_tenant_is_never_called_erased_from_tables_that_cannot_be_read() {
    let club = club(Backend::Engine).write();
    club.run(&ERASE).failed(&["table `club` does not exist"]);
    club.run(&["tenant", "erase", "acme#", "--confirm", "acme#"]).failed(&["is not a tenant"]);
    club.run(&["tenant", "erase", "", "--confirm", ""]).failed(&["is not a tenant"]);
    club.run(&["table", "apply"]).ok();
    club.write("schema.proto", include_str!("club.proto").replace(r#""SK""#, r#""RANGE""#));
    club.run(&ERASE).failed(&["its key is", "RANGE"]);
}

#[tokio::test]
async fn an_item_that_changes_hands_first_stays_and_one_written_meanwhile_goes() {
    let ticket = |tenant: &str| item("TICKET#1", "TICKET", json!({"tenant": tenant}));
    let club =
        club(Backend::Proxied).config("backend.request_timeout = '60s'").seed("club", json!([ticket("acme")])).deploy();
    let gate = Gate::closed();
    club.proxy().next(1, "DeleteItem", Fault::HoldRequest(gate.clone()));
    let erase = in_background(&club, &ERASE);
    gate.reached().await;
    put(&club, ticket("globex")).await;
    put(&club, legacy_member("late")).await;
    gate.open().await;
    let erased = erase.await.unwrap();
    assert_eq!((erased.code, &erased.summary["passes"], &erased.summary["items"]), (Some(0), &json!(3), &json!(1)));
    assert_eq!(items(&club, "club").await, [ticket("globex")]);
}

#[tokio::test]
async fn a_tenant_that_keeps_writing_is_not_called_erased() {
    let club =
        club(Backend::Proxied).config("backend.request_timeout = '60s'").seed("club", legacy_members(1)).deploy();
    let gates = [(); 3].map(|()| Gate::closed());
    gates.iter().for_each(|gate| club.proxy().next(1, "DeleteItem", Fault::HoldReply(gate.clone())));
    let erase = in_background(&club, &ERASE);
    for gate in gates {
        gate.reached().await;
        put(&club, legacy_member("m0")).await;
        gate.open().await;
    }
    let erased = erase.await.unwrap();
    assert_eq!((erased.code, &erased.summary["verified"]), (Some(1), &json!(false)));
}

/// Has the sidecar cache a member, and gives the call that reads it.
async fn cached(club: &Sidecar) -> impl AsyncFn() -> leadkey_tests::Reply + use<> {
    let ann = club.user("acme", "ann");
    let get = async move || ann.call("GetMember", json!({"id": "m0"})).await;
    eventually("a hit", async || (get().await.cache() == "hit").then_some(())).await;
    get
}

on_engine_and_dynoxide! {
    async fn no_cache_shows_an_item_once_the_command_has_ended(backend) {
        let club = club(backend).seed("club", legacy_members(1)).start().await;
        let get = cached(&club).await;
        club.run(&ERASE).ok();
        get().await.refused("NOT_FOUND");
    }
}

mod published {
    use super::*;

    #[tokio::test]
    #[ignore = "needs the published models"]
    async fn erasing_tenant1_removes_its_three_rows_and_no_other() {
        for backend in [Backend::Engine, Backend::Dynoxide] {
            let saas = model(backend, "saas-factory-sharded", "DDBFGACItemsTable");
            let erased = json_of(&saas, &["tenant", "erase", "tenant1", "--confirm", "tenant1"]);
            assert_eq!((erased.code, &erased.summary["items"]), (Some(0), &json!(3)));
            let left = items(&saas, "DDBFGACItemsTable").await;
            let mut shards = Vec::from_iter(left.iter().map(|item| item["ShardID"]["S"].as_str().unwrap()));
            shards.sort();
            assert_eq!(shards, ["tenant2-1", "tenant2-2", "tenant2-4"]);
        }
    }
}
