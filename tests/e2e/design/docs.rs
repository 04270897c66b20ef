//! The examples of the pages on `check`, `cost` and `import`.

use leadkey_tests::{repository, run};

use super::Folder;
use crate::docs::{blocks, page, shell};

/// All that the page's shell examples print, in a copy of the examples that is a Git repository.
fn printed_by(page: &str, folder: &Folder) -> String {
    let prelude = format!(
        "exec 2>&1; cp -R '{}' .; git init -q -b main .; git add .; git -c user.name=t -c user.email=t@example.com commit -qm examples\n",
        repository().join("examples").display()
    );
    run(shell(&(prelude + &blocks(page, "sh").concat())).current_dir(&folder.0)).ok()
}

#[test]
fn each_page_shows_what_its_commands_print() {
    for page in ["docs/check.md", "docs/cost.md", "docs/import.md"] {
        let printed = printed_by(page, &Folder::with(&[]));
        let shown = [blocks(page, "text"), blocks(page, "proto")].concat();
        assert!(!shown.is_empty());
        for line in shown
            .iter()
            .flat_map(|block| block.lines())
            .filter(|line| *line != "..." && !line.contains("leadkey:allow"))
        {
            assert!(printed.contains(line.trim()), "{page}: {line} in\n{printed}");
        }
    }
}

#[test]
fn the_traffic_file_is_the_shops_and_every_key_is_listed() {
    let page = page("docs/cost.md");
    assert_eq!(blocks("docs/cost.md", "toml")[0].trim(), include_str!("../../../examples/shop/traffic.toml").trim());
    let folder = Folder::with(&[("shop.proto", crate::shop::SCHEMA)]);
    for section in ["", "entities.A.", "methods.A.", "prices.", "prices.standard."] {
        folder.write("traffic.toml", format!("{section}'?' = 1"));
        let refusal = folder.run("cost traffic.toml shop.proto").failed(&["expected"]);
        refusal.split('`').skip(3).step_by(2).for_each(|key| assert!(page.contains(key), "{section}{key}"));
    }
}
