use std::fs;

use leadkey_tests::{Backend, Dev, Issuer, Setup, Sidecar, leadkey, run};
use serde_json::json;

use crate::shop::{SCHEMA, create, get};

const START: &str = "[schema]\nfiles = ['schema.proto']\n";

#[test]
fn a_mistake_is_named_with_its_line_and_the_near_key() {
    let deployment = Setup::new(Backend::Engine).schema(SCHEMA).write();
    for (rest, causes) in [
        ("[listen]\ngrcp = 'x:1'", &["leadkey.toml:4", "unknown key `grcp`; did you mean `grpc`?"][..]),
        ("[bakend]", &["leadkey.toml:3", "did you mean `backend`?"]),
        ("[backend]\nkind = 'dynamo'", &["leadkey.toml:4", "did you mean `dynamodb`?"]),
        ("[backend]\nkind = 'dynamodb'\n\nendpiont = ''", &["leadkey.toml:6", "did you mean `endpoint`?"]),
        ("[backend]\nkind = 'dynamodb'\npath = 'data'", &["leadkey.toml:5", "unknown key `path`"]),
        ("[backend]\nkind = 'embedded'", &["leadkey.toml:3", "needs `path`"]),
        ("[[auth.issuers]]\naudiance = 'a'", &["leadkey.toml:4", "did you mean `audience`?"]),
        ("[budget.tenant]\nread_unit_per_second = 1", &["leadkey.toml:4", "`read_units_per_second`?"]),
        ("[budget.tenant]\nread_units_per_second = -1", &["leadkey.toml:4", "from zero up"]),
        ("[budget.methods.'shop.v1.Shop/GetProduc']", &["did you mean `shop.v1.Shop/GetProduct`?"]),
        ("[listen]\ngrpc = '7070'", &["leadkey.toml:4", "HOST:PORT"]),
        ("[listen]\nsocket_mode = 660", &["leadkey.toml:4", "octal"]),
        ("[limits]\nconnections = 0", &["leadkey.toml:4", "expected a whole number from 1"]),
        ("[cache]\nmax_mb = '64MB'", &["leadkey.toml:4", "expected a whole number from ", "found \"64MB\""]),
        ("[provision]\nrecovery_days = 300", &["leadkey.toml:4", "a whole number from 0 to 255, found `300`"]),
        ("[provision]\nregions = 'eu-west-1'", &["leadkey.toml:4", "expected a list in brackets"]),
        ("[provision]\ncapacity = 5", &["leadkey.toml:4", "expected a name in quotes"]),
        ("[budget]\ntenant = 5", &["leadkey.toml:4", "expected a table of keys, found a number"]),
        ("[tracing]\nendpoint = 'http://127.0.0.1:9'\nheaders = 'authorization=Bearer a'", &["found text\n"]),
        ("[listen]\nreflection = 'no'", &["leadkey.toml:4", "expected true or false"]),
        ("[auth]\nsecret_file = ['a']", &["leadkey.toml:4", "expected text in quotes, found a list"]),
        ("[budget.tiers.gold]\n[[auth.issuers]]", &["nothing selects [budget.tiers.gold]"]),
        ("[[auth.issuers]]\nworkloads = [{ subject = 'a', tier = 'gld' }]", &["no [budget.tiers.gld]"]),
        ("[tables]\nshops = 'x'", &["shops"]),
        ("[listen\n", &["leadkey.toml:3"]),
        ("[backend]\nkind = 'embedded'\npath = 'data'", &["auth.issuers"]),
    ] {
        deployment.write("leadkey.toml", format!("{START}{rest}"));
        deployment.run(&["serve"]).failed(causes);
    }
    deployment.write("leadkey.toml", START);
    deployment.run(&["table", "apply"]).failed(&["no [backend]"]);
    deployment.write("leadkey.toml", "");
    deployment.run(&["serve"]).failed(&["schema.files"]);
    fs::remove_file(deployment.path("leadkey.toml")).unwrap();
    deployment.run(&["serve"]).failed(&["cannot read", "leadkey.toml"]);
    run(leadkey().current_dir(deployment.path("")).arg("serve")).failed(&["no leadkey.toml here"]);
}

#[test]
fn a_missing_or_weak_key_file_stops_the_start() {
    let deployment = Setup::shop(Backend::Engine).deploy();
    deployment.write("secret", "short");
    deployment.run(&["serve"]).failed(&["secret", "32"]);
    deployment.write("jwks.json", "<html>");
    deployment.run(&["serve"]).failed(&["jwks.json"]);
}

#[tokio::test]
async fn a_file_saved_on_windows_works() {
    let deployment = Setup::shop(Backend::Engine).deploy();
    let clean = fs::read_to_string(deployment.path("leadkey.toml")).unwrap();
    deployment.write("leadkey.toml", format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")));
    create(&Sidecar::start(deployment).await.user("acme", "ann"), "A1", 1).await.ok();
}

#[tokio::test]
async fn every_setting_can_come_from_the_environment() {
    let mut setup = Setup::new(Backend::Engine).schema(SCHEMA);
    for (name, value) in [
        ("LEADKEY_SCHEMA__FILES", "['schema.proto']"),
        ("LEADKEY_LISTEN__GRPC", "unix:grpc.sock"),
        ("LEADKEY_LISTEN__ADMIN", "127.0.0.1:0"),
        ("LEADKEY_LISTEN__SOCKET_MODE", "600"),
        ("LEADKEY_BACKEND__KIND", "embedded"),
        ("LEADKEY_BACKEND__PATH", "data"),
        ("LEADKEY_TABLES__SHOP", "2027"),
        ("LEADKEY_AUTH__SECRET_FILE", "secret"),
        ("LEADKEY_AUTH__ISSUERS__0", "{ jwks = 'jwks.json', tenant_claim = 'tenant_id' }"),
        ("LEADKEY_AUTH__ISSUERS__0__ISSUER", Issuer::URL),
        ("LEADKEY_AUTH__ISSUERS__0__AUDIENCE", Issuer::AUDIENCE),
        ("LEADKEY_BUDGET__OVERRIDES__BigCo__WRITE_UNITS_PER_SECOND", "0"),
        ("LEADKEY_PORT", "tcp://127.0.0.1:7070"),
    ] {
        setup = setup.env(name, value);
    }
    let deployment = setup.write();
    deployment.write("leadkey.toml", "listen.grpc = 'overridden:1'");
    deployment.run(&["table", "apply"]).ok();
    let mut shop = Sidecar::start(deployment).await;
    create(&shop.user("acme", "ann"), "A1", 1).await.ok();
    create(&shop.user("BigCo", "bob"), "A1", 1).await.refused("OVER_BUDGET");
    assert_eq!(shop.items("2027").await.len(), 1);
}

#[test]
fn a_mistake_in_the_environment_names_its_variable() {
    let deployment = Setup::shop(Backend::Engine).write();
    for (name, value, cause) in [
        ("LEADKEY_LISTEN__GRCP", "x:1", "did you mean `grpc`?"),
        ("LEADKEY_LIMITS__CONNECTIONS", "many", "many"),
        ("LEADKEY_BUDGET__TENANT__READ_UNITS_PER_SECOND", "-1", "from zero up"),
        ("LEADKEY_BUDGET__TENANT", "{ read_units = 1 }", "unknown key `read_units`"),
        ("LEADKEY_AUTH__ISSUERS__5__ISSUER", "x", "no gap"),
        ("LEADKEY_BACKEND__KIND__X", "x", "has none"),
    ] {
        run(deployment.command(&["serve"]).env(name, value)).failed(&[name, cause]);
    }
}

#[tokio::test]
async fn serve_accepts_no_development_token() {
    let (shop, dev) = (Setup::shop(Backend::Engine).start().await, Dev::start(&[]).await);
    get(&shop.bearer(dev.run(&["token"]).ok().trim()), "A1").await.refused("BAD_TOKEN");
    get(&shop.caller(json!({"tenant_id": "acme", "iss": "leadkey-dev"})), "A1").await.refused("BAD_TOKEN");
    let call = ["call", "GetProduct", "--address", shop.listening("grpc")];
    run(leadkey().args(call)).failed(&["only `leadkey dev` signs tokens", "--token"]);
}
