use super::*;

const CAPPED: &str = "tenant.monthly.write_units = 10";

fn state_file(folder: &tempfile::TempDir) -> PathBuf {
    folder.path().join("leadkey-spend.jsonl")
}

/// Runs one process's worth of writes, up to `most`, and gives how many were admitted.
fn run(folder: &tempfile::TempDir, most: usize) -> usize {
    let (shop, acme) = (shop_in(CAPPED, folder.path()), tenant("acme"));
    let admitted = (0..most).filter(|_| spend(&shop.update, &acme, 1.0).is_ok()).count();
    shop.budgets.save();
    admitted
}

#[tokio::test(start_paused = true)]
async fn a_cap_refuses_until_its_period_ends_and_only_the_side_that_it_counts() {
    let folder = tempfile::tempdir().unwrap();
    let (shop, acme) = (shop_in("tenant.daily.write_units = 10", folder.path()), tenant("acme"));
    assert_eq!(allowed(&shop.update, &acme), 10);
    let wait = assert_over(spend(&shop.update, &acme, 1.0), "tenant.daily.write_units").retry_after().unwrap();
    let reopens = (leadkey_store::clock::since_1970() + wait).as_secs();
    assert!(wait <= Duration::from_hours(24) && reopens % 86_400 < 60);
    spend(&shop.get, &acme, 1.0).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_dollar_cap_counts_reads_and_writes_at_their_prices() {
    let folder = tempfile::tempdir().unwrap();
    let shop = shop_in("total.monthly.dollars = 0.0001", folder.path());
    spend(&shop.get, &tenant("acme"), 399.0).unwrap();
    assert_eq!(allowed(&shop.update, &tenant("globex")), 81);
    assert_over(spend(&shop.get, &tenant("initech"), 1.0), "total.monthly.dollars");
}

#[tokio::test(start_paused = true)]
async fn spend_survives_restarts_a_torn_append_and_an_editor() {
    let folder = tempfile::tempdir().unwrap();
    let edit = |change: fn(String) -> String| {
        std::fs::write(state_file(&folder), change(std::fs::read_to_string(state_file(&folder)).unwrap())).unwrap();
    };
    assert_eq!(run(&folder, 3), 3);
    edit(|text| text + r#"{"account":"acme","spe"#);
    assert_eq!(run(&folder, 3), 3);
    edit(|text| format!("\u{feff}{}", text.replace('\n', "\r\n\r\n")));
    assert_eq!([run(&folder, 100), run(&folder, 100)], [4, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_cap_added_by_a_reload_counts_the_spend_so_far() {
    let folder = tempfile::tempdir().unwrap();
    let (shop, acme) = (shop_in("", folder.path()), tenant("acme"));
    spend(&shop.update, &acme, 6.0).unwrap();
    shop.budgets.reload(&settings(CAPPED)).unwrap();
    assert_eq!(allowed(&shop.update, &acme), 4);
}

#[tokio::test(start_paused = true)]
async fn spend_toward_a_cap_is_never_evicted() {
    let folder = tempfile::tempdir().unwrap();
    let shop = shop_in(&format!("max_tenants = 1\n{CAPPED}"), folder.path());
    spend(&shop.update, &tenant("acme"), 10.0).unwrap();
    shop.budgets.save();
    advance(60 * SECOND).await;
    spend(&shop.get, &tenant("globex"), 1.0).unwrap_err();
    assert_over(spend(&shop.update, &tenant("acme"), 1.0), "tenant.monthly.write_units");
}

#[test]
fn a_state_file_that_is_in_use_damaged_or_foreign_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = || Budgets::new(&settings(CAPPED), folder.path()).err().unwrap();
    let running = shop_in(CAPPED, folder.path());
    assert!(refusal().contains("another process is using it"));
    drop(running);
    let header = std::fs::read_to_string(state_file(&folder)).unwrap();
    for (text, complaint) in [(header + "oops\n", "line 2 is damaged"), ("notes".into(), "not a spend file")] {
        std::fs::write(state_file(&folder), &text).unwrap();
        assert!(refusal().contains(complaint));
        assert_eq!(std::fs::read_to_string(state_file(&folder)).unwrap(), text);
    }
}
