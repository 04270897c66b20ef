//! The examples and tables of the pages on tables, audits and a tenant's data.

use std::path::Path;
use std::process::Command;

use leadkey_tests::{aws_environment, leadkey, run};

use super::*;
use crate::docs::{blocks, page};

#[tokio::test]
async fn the_commands_run() {
    let club = club(Backend::Dynoxide).seed("club", legacy_members(2)).deploy();
    let script = ["tables", "audit", "tenant-data"].map(|page| blocks(&format!("docs/{page}.md"), "sh").concat());
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().envs(aws_environment(club.url().unwrap())).env("HOME", club.path(""));
    shell.env("PATH", Path::new(leadkey().get_program()).with_file_name("")).current_dir(club.path(""));
    let printed = run(shell.args(["-ec", &script.concat()])).ok();
    assert!(printed.contains("Erased 4 items") && club.path("acme/club/AWSDynamoDB").is_dir(), "{printed}");
}

#[test]
fn the_audit_prints_its_example() {
    let retired = |id| member("acme", id, json!({"retired": {"N": "1"}}));
    let printed =
        club(Backend::Engine).seed("club", json!([retired("ann"), retired("bob")])).deploy().run(&["audit"]).stdout;
    blocks("docs/audit.md", "text")[0].lines().for_each(|line| assert!(printed.contains(line), "{line} in {printed}"));
}

#[test]
fn the_settings_are_accepted_as_editors_save_them_and_every_key_is_listed() {
    for example in blocks("docs/tables.md", "toml") {
        let shop = Setup::shop(Backend::Dynoxide).config(&example).write();
        let (plan, clean) =
            (shop.run(&["table", "plan"]).ok(), std::fs::read_to_string(shop.path("leadkey.toml")).unwrap());
        shop.write("leadkey.toml", format!("\u{feff}\r\n{}", clean.replace('\n', "\r\n")));
        assert_eq!(shop.run(&["table", "plan"]).ok(), plan);
    }
    let page = page("docs/tables.md");
    let refusal = club(Backend::Dynoxide).config("provision.'?' = 1").write().run(&["check"]).failed(&["expected"]);
    refusal.split('`').skip(3).step_by(2).for_each(|key| assert!(page.contains(&format!("`{key}`")), "{key}"));
}
