//! `table plan` and `apply` with `[provision]`, on what each emulator has of DynamoDB's settings.

use leadkey_store::settings::{BOTH_IMAGES, Provisioner, TableClass, TableSettings, Units};
use leadkey_tests::on_each_backend;

use super::*;

pub const KEY: &str = "arn:aws:kms:us-east-1:123456789012:key/11111111-2222-3333-4444-555555555555";

async fn settings(club: &Deployment) -> TableSettings {
    club.dynamodb().settings("club", None).await.unwrap()
}

/// The steps that `plan` shows, once `apply` has taken them and left nothing to do.
#[track_caller]
fn change(club: &Deployment, provision: &str, flags: &[&str]) -> Vec<String> {
    club.reconfigure(&format!("[provision.tables.club]\n{provision}"));
    let planned = json_of(club, &["table", "plan"]).summary;
    assert_eq!(json_of(club, &[&["table", "apply"], flags].concat()).summary, planned);
    assert_eq!(json_of(club, &["table", "plan"]).summary["steps"], json!([]));
    let steps = planned["steps"].as_array().unwrap().iter();
    steps.map(|step| step["description"].as_str().unwrap().replace("change table `club`: ", "")).collect()
}

on_each_backend! {
    async fn a_plan_changes_nothing_and_what_the_schema_has_lost_is_kept(backend) {
        let club = club(backend).write();
        let plan = club.run(&["table", "plan"]).ok();
        assert!(plan.starts_with("create table `club`\n  add index `by-team`\n"), "{plan}");
        assert_eq!(plan.contains("  keep 35 days of point-in-time recovery"), backend != Backend::Engine);
        assert_eq!(club.run(&["table", "plan"]).ok(), plan);
        club.run(&["table", "apply"]).ok();

        let lines = include_str!("club.proto").lines().filter(|line| !line.contains("by-queue") && !line.contains("expires"));
        club.write("schema.proto", Vec::from_iter(lines).join("\n").replace("queue = 3 [(leadkey.v1.field).key_only = true]", "queue = 3"));
        let kept = "table `club` keeps its index `by-queue`, which the schema does not have\n\
                    table `club` keeps its TTL on `expires`, which the schema does not have\n\
                    Nothing to change.\n";
        assert_eq!(club.run(&["table", "apply", "--allow-weakening"]).ok(), kept);
        assert_eq!(club.run(&["table", "plan"]).ok(), kept);
    }
}

#[test]
fn expiry_is_turned_on_over_existing_items_only_when_that_is_allowed() {
    for (items, is_refused) in [(json!([]), false), (legacy_members(1), true)] {
        let lasting = Vec::from_iter(include_str!("club.proto").lines().filter(|line| !line.contains("expires")));
        let club = Setup::new(Backend::Dynoxide).schema(&lasting.join("\n")).seed("club", items).deploy();
        club.write("schema.proto", include_str!("club.proto"));
        if is_refused {
            club.run(&["table", "apply"]).failed(&["--allow-weakening", "expire items of table `club` by `expires`"]);
        }
        let flags: &[&str] = if is_refused { &["--allow-weakening"] } else { &[] };
        assert_eq!(change(&club, "", flags), ["expire items of table `club` by `expires`"]);
    }
}

#[test]
fn a_new_index_cannot_give_another_type_to_the_key_of_one_that_is_kept() {
    let schema = |index: &str, kind: &str| {
        format!(
            r#"syntax = "proto3";
            import "leadkey/v1/options.proto";
            option (leadkey.v1.table) = {{ name: "app" partition_key: "PK" index: {{ name: "{index}" partition_key: "rank" }} }};
            message Doc {{
              option (leadkey.v1.entity) = {{ key: {{ partition: "{{$tenant}}" }} index: {{ name: "{index}" partition: "{{rank}}" }} }};
              {kind} rank = 1;
            }}
            service Docs {{ rpc Put(Doc) returns (Doc) {{ option (leadkey.v1.pattern) = {{ put: {{ entity: "Doc" }} }}; }} }}"#
        )
    };
    let app = Setup::new(Backend::Dynoxide).schema(&schema("old", "string")).deploy();
    app.write("schema.proto", schema("new", "int64"));
    app.run(&["table", "plan"]).failed(&["it has `rank` as N, which another key of the table has as S"]);
}

#[test]
fn an_index_that_includes_more_than_dynamodb_allows_is_refused_with_the_schema() {
    let including = |count: usize| {
        let names = Vec::from_iter((0..count).map(|number| format!("a{number}")));
        let schema = include_str!("club.proto").replace("keys_only: true", &format!("include: {names:?}"));
        Setup::new(Backend::Engine).schema(&schema).write().run(&["check"])
    };
    including(20).ok();
    including(21).failed(&["include too many attributes", "20 in an index"]);
}

on_each_backend! {
    async fn a_tenants_own_index_that_is_not_the_schemas_fails_its_reads_and_shortens_no_item(backend) {
        let schema = include_str!("club.proto");
        let narrow = schema.replace(r#"sort_key: "TeamSK" }"#, r#"sort_key: "TeamSK" keys_only: true }"#);
        let deployment = Setup::new(backend).schema(&narrow).config("tables.club = 'club-{tenant}'").write();
        deployment.run(&["table", "apply", "--tenant", "early"]).ok();
        deployment.write("schema.proto", schema);
        deployment.run(&["table", "apply", "--tenant", "late"]).ok();
        let club = leadkey_tests::Sidecar::start(deployment).await;
        let [early, late] = ["early", "late"].map(|tenant| club.user(tenant, "ann"));
        for caller in [&early, &late] {
            caller.call("CreateMember", json!({"id": "a", "name": "Ann", "team": "red", "age": 7})).await.ok();
        }
        assert_eq!(late.call("ListTeam", json!({"team": "red"})).await.ok()["members"][0]["age"], 7);
        early.call("ListTeam", json!({"team": "red"})).await.refused("BACKEND_UNAVAILABLE");
        assert!(club.log().contains("table `club-early`: index `by-team`: it projects only some"), "{}", club.log());
    }
}

#[tokio::test]
async fn the_class_stream_and_protection_change_on_dynoxide() {
    let club = club(Backend::Dynoxide).config("provision.deletion_protection = false").deploy();
    let steps = change(&club, "deletion_protection = true\nclass = 'infrequent_access'\nstream = true", &[]);
    assert_eq!(
        steps,
        ["turn on deletion protection", "turn on a stream of new and old images", "use the Infrequent Access class"]
    );
    let now = settings(&club).await;
    assert_eq!(
        (now.deletion_protection, now.class, now.stream),
        (true, TableClass::InfrequentAccess, Some(BOTH_IMAGES.into()))
    );
}

/// dynoxide ignores a change to an index's capacity.
#[tokio::test]
#[ignore = "needs moto"]
async fn a_table_and_its_indexes_are_provisioned_together_and_resized_apart() {
    let club = club(Backend::Moto).deploy();
    let provisioned = "capacity = 'provisioned'\nread_units = 10\nwrite_units = 5\nindexes.by-team.read_units = 20";
    assert_eq!(change(&club, provisioned, &["--allow-weakening"]).len(), 1);
    assert_eq!(settings(&club).await.indexes["by-team"].provisioned, Some(Units { read: 20, write: 5 }));
    let raised = [
        "set the capacity to 12 read and 5 write units",
        "set the capacity of index `by-queue` to 12 read and 5 write units",
    ];
    assert_eq!(change(&club, "read_units = 12", &[]), raised);
    assert_eq!(settings(&club).await.throughput.provisioned, Some(Units { read: 12, write: 5 }));
}

#[tokio::test]
async fn a_provisioned_table_stays_so_until_it_is_asked_to_switch() {
    let club = club(Backend::Dynoxide).write();
    let plain = std::fs::read(club.path("leadkey.toml")).unwrap();
    change(&club, "capacity = 'provisioned'\nread_units = 10\nwrite_units = 5", &[]);
    club.write("leadkey.toml", plain);
    assert_eq!(club.run(&["table", "apply"]).ok(), "Nothing to change.\n");
    club.reconfigure("[provision.tables.club]\nmax_read_units = 50\nindexes.by-team.max_read_units = 0\nindexes.by-queue.max_read_units = 0");
    club.run(&["table", "plan"]).failed(&["a maximum needs `capacity = \"on_demand\"`"]);
    let steps = change(&club, "capacity = 'on_demand'", &["--allow-weakening"]);
    assert_eq!(steps, ["switch to on-demand capacity", "set the maximum to 50 read units"]);
    assert_eq!(settings(&club).await.throughput.maximum, Units { read: 50, write: 0 });
    assert_eq!(change(&club, "max_read_units = 0", &[]), ["remove the maximum"]);
}

#[tokio::test]
#[ignore = "needs moto"]
async fn recovery_warm_throughput_and_the_key_are_set_on_moto() {
    let club =
        club(Backend::Moto).config(&format!("provision = {{ recovery_days = 7, kms_keys = ['{KEY}'] }}")).deploy();
    let new = settings(&club).await;
    assert_eq!((new.recovery_days, new.kms_key.as_deref(), new.deletion_protection), (Some(7), Some(KEY), true));
    assert_eq!(change(&club, "recovery_days = 14\nwarm_read_units = 20000\nwarm_write_units = 9000", &[]).len(), 4);
    let now = settings(&club).await;
    assert_eq!((now.recovery_days, now.indexes["by-team"].warm), (Some(14), Units { read: 20000, write: 9000 }));
    assert_eq!(change(&club, "warm_read_units = 15000", &[]), [""; 0]);
    assert_eq!(change(&club, "recovery_days = 0", &["--allow-weakening"]), ["turn off point-in-time recovery"]);
}

#[tokio::test]
async fn one_weakening_step_stops_every_step() {
    let club = club(Backend::Dynoxide).deploy();
    let (plain, before) = (std::fs::read(club.path("leadkey.toml")).unwrap(), settings(&club).await);
    for (weaker, step) in [
        ("deletion_protection = false", "turn off deletion protection"),
        ("max_write_units = 10", "set the maximum to 10 write units"),
        ("capacity = 'provisioned'\nread_units = 1\nwrite_units = 1", "provision 1 read and 1 write units"),
    ] {
        club.write("leadkey.toml", &plain);
        club.reconfigure(&format!("[provision.tables.club]\nstream = true\n{weaker}"));
        assert!(club.run(&["table", "plan"]).ok().contains("(weakens it)"));
        club.run(&["table", "apply"]).failed(&["nothing was changed", "--allow-weakening", step]);
    }
    assert_eq!(settings(&club).await, before);
}

#[tokio::test]
async fn a_stream_is_turned_on_for_the_tables_whose_changes_are_read() {
    let club = club(Backend::Dynoxide).config("feed.invalidate_cache = true").deploy();
    assert_eq!(settings(&club).await.stream, Some(BOTH_IMAGES.into()));
    assert_eq!(club.dynamodb().settings("club_uniques", None).await.unwrap().stream, None);
}

#[test]
fn a_vector_index_is_added_to_an_on_demand_table_only() {
    let provisioned = "provision = { capacity = 'provisioned', read_units = 1, write_units = 1 }";
    Setup::new(Backend::Dynoxide)
        .schema(&with_vectors())
        .config(provisioned)
        .write()
        .run(&["check"])
        .failed(&["the vector index", "needs `capacity = \"on_demand\"`"]);

    let club = club(Backend::Dynoxide).write();
    let plain = std::fs::read(club.path("leadkey.toml")).unwrap();
    club.reconfigure(provisioned);
    club.run(&["table", "apply"]).ok();
    club.write("leadkey.toml", plain);
    club.write("schema.proto", with_vectors());
    club.run(&["table", "apply"]).failed(&["the vector index `by-taste` needs"]);
    assert_eq!(
        change(&club, "capacity = 'on_demand'", &[]),
        ["switch to on-demand capacity", "add index `by-taste` to table `club`"]
    );
}

#[test]
fn settings_that_dynamodb_would_refuse_are_refused_without_it() {
    let two = "regions = ['us-east-1', 'eu-west-1']";
    for (provision, cause) in [
        ("read_units = 5", "need `capacity = \"provisioned\"`"),
        ("capacity = 'provisioned'\nread_units = 5", "needs `read_units` and `write_units`"),
        ("capacity = 'provisioned'\nread_units = 5\nwrite_units = 5\nmax_read_units = 9", "are for on-demand"),
        ("capacity = 'ondemand'", "did you mean `on_demand`?"),
        ("recovery_days = 36", "1 to 35"),
        ("tables.clubs.stream = true", "names `clubs`"),
        ("tables.club.indexes.by-name.max_read_units = 1", "no global index `by-name`"),
        ("tables.club.indexes.by-team.stream = true", "takes only the keys"),
        ("kms_keys = ['alias/club']", "is not the ARN of a key"),
        (&format!("{two}\nkms_keys = ['{KEY}']"), "no key in eu-west-1"),
        ("regions = ['eu-west-1', 'eu-west-2']", "lacks the backend's own, us-east-1"),
        ("regions = ['us-east-1', 'Ireland']", "is not a Region"),
        (&format!("{two}\ncapacity = 'provisioned'\nread_units = 5\nwrite_units = 5"), "auto scaling"),
        (&format!("{two}\nwitness = 'us-west-2'"), "needs `consistency = \"strong\"`"),
    ] {
        club(Backend::Dynoxide).config(&format!("[provision]\n{provision}")).write().run(&["check"]).failed(&[cause]);
    }
    club(Backend::Engine).config("provision.stream = true").write().run(&["check"]).failed(&["is for DynamoDB"]);
}

#[test]
fn a_strongly_consistent_table_with_transactions_ttl_or_a_local_index_is_refused() {
    let strong = "consistency = 'strong'\nregions = ['us-east-1', 'us-east-2']\nwitness = 'us-west-2'";
    let check = |setup: Setup, table: &str, causes: &[&str]| {
        let deployment = setup.config(&format!("[provision.tables.{table}]\n{strong}")).write();
        for command in [&["check"][..], &["table", "apply"], &["table", "terraform"]] {
            deployment.run(command).failed(causes);
        }
    };
    let backend = Backend::Dynoxide;
    check(club(backend), "club", &["its items expire by `expires`", "`club.Club/CreateMember` writes unique markers"]);
    check(club(backend), "club_uniques", &["unique markers are written in transactions"]);
    check(club(backend), "leadkey_receipts", &["its items expire", "receipts are written in transactions"]);
    check(Setup::shop(backend), "shop", &["`shop.v1.Shop/PlaceOrder` is a transaction"]);
    let plain = |from: &str, to: &str| Setup::new(backend).schema(&PLAIN.replace(from, to));
    check(
        plain("option (leadkey.v1.pattern)", "option idempotency_level = IDEMPOTENT; option (leadkey.v1.pattern)"),
        "notes",
        &["IDEMPOTENT"],
    );
    check(
        plain("sort_key: \"SK\"", "sort_key: \"SK\" index: { name: \"near\" sort_key: \"N\" local: true }"),
        "notes",
        &["`near` is a local index"],
    );

    let sound = Setup::new(backend).schema(PLAIN).config(&format!("[provision.tables.notes]\n{strong}")).write();
    sound.run(&["check"]).ok();
    sound.reconfigure("provision.tables.notes.regions = ['eu-west-1']");
    sound.run(&["check"]).failed(&["three `regions`, or two and a `witness`"]);
}
