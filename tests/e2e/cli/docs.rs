//! The examples and tables of the README and of the pages on commands, configuration, the wire and operations.

use leadkey_tests::{Backend, Dev, Setup, leadkey, repository, run};

use crate::docs::{blocks, page, shell};
use crate::shop::SCHEMA;

/// Runs the shell examples of these pages beside `leadkey dev`, leaving out the lines that install and build.
async fn run_examples(pages: &[&str]) -> String {
    let (dev, folder) = (Dev::start(&[]).await, tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(repository().join("examples"), folder.path().join("examples")).unwrap();
    let examples = String::from_iter(pages.iter().flat_map(|name| blocks(name, "sh")));
    let lines = examples.lines().filter(|line| !line.starts_with("cargo ") && !line.starts_with("pip "));
    let address = dev.listening("grpc");
    let script = Vec::from_iter(lines).join("\n").replace("127.0.0.1:7070", &address);
    let script = script.replace("client.py", &format!("client.py {address}"));
    run(shell(&script).current_dir(&folder).env("LEADKEY_ADDRESS", address)).ok()
}

#[tokio::test]
async fn the_commands_run() {
    let printed = run_examples(&["README.md", "docs/commands.md"]).await;
    assert!(printed.contains(r#""stock": "15""#) && printed.contains(r#""status": "OPEN""#), "{printed}");
}

#[tokio::test]
#[ignore = "needs grpcio-tools and grpcurl"]
async fn the_stock_clients_run() {
    let printed = run_examples(&["docs/wire.md"]).await;
    assert!(printed.contains("OUT_OF_STOCK") && printed.contains("Anvil"), "{printed}");
}

#[test]
fn the_readme_quotes_the_shop() {
    let squeezed = |text: &str| String::from_iter(text.split_whitespace());
    for excerpt in blocks("README.md", "proto").concat().split_inclusive("\n}") {
        assert!(squeezed(SCHEMA).contains(&squeezed(excerpt)), "{excerpt}");
    }
}

#[test]
fn the_configuration_examples_are_accepted() {
    let examples = ["configuration", "engine", "tenancy", "budgets", "fleet"];
    let examples = examples.map(|name| blocks(&format!("docs/{name}.md"), "toml")).concat();
    assert!(examples.len() >= 4);
    for example in examples {
        let backend = if example.contains("tenant_role") { Backend::Dynoxide } else { Backend::Engine };
        // Some examples add issuers to the harness's own, which must then say what it may assert.
        let setup = Setup::shop(backend).env("LEADKEY_AUTH__ISSUERS__0__TENANTS", "[]");
        let setup = setup.env("LEADKEY_AUTH__ISSUERS__0__TIER_CLAIM", "plan");
        setup.env("LEADKEY_AUTH__ISSUERS__0__SCOPES", "[]").config(&example).write().run(&["check"]).ok();
    }
}

#[test]
fn every_key_of_the_sidecars_own_sections_is_listed() {
    let text = page("docs/configuration.md");
    for section in ["schema", "listen", "listen.tls", "cache", "feed", "limits", "log", "tracing", "shutdown"] {
        let deployment = Setup::shop(Backend::Engine).config(&format!("{section}.\"?\" = 1")).write();
        let refusal = deployment.run(&["check"]).failed(&["expected"]);
        let listed = text.split("\n#").find(|part| part.trim_start_matches('#').starts_with(&format!(" {section}\n")));
        for key in refusal.split('`').skip(3).step_by(2) {
            assert!(listed.unwrap().contains(&format!("| `{key}` |")), "{section}.{key}");
        }
    }
}

#[test]
fn every_key_of_issuers_budgets_and_the_fleet_is_on_its_page() {
    for (unknown, name) in [
        ("auth.'?' = 1", "tenancy"),
        ("auth.issuers = [{ '?' = 1 }]", "tenancy"),
        ("budget.'?' = 1", "budgets"),
        ("budget.tenant.'?' = 1", "budgets"),
        ("fleet.'?' = 1", "fleet"),
    ] {
        let refusal = Setup::shop(Backend::Engine).config(unknown).write().run(&["check"]).failed(&["expected"]);
        let text = page(format!("docs/{name}.md"));
        refusal.split('`').skip(3).step_by(2).for_each(|key| assert!(text.contains(key), "{name}: {key}"));
    }
}

#[test]
fn every_command_is_listed() {
    let (help, text) = (run(leadkey().arg("--help")).ok(), page("docs/commands.md"));
    let listing = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    for command in listing.lines().filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help") {
        assert!(text.contains(&format!("`{command}")), "{command}");
    }
}
