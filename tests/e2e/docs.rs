//! The manual's links, and what the tests of its examples share.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use leadkey_tests::{leadkey, python, repository};

pub fn page(path: impl AsRef<Path>) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

/// Each fenced block's language and text.
pub fn fenced(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

pub fn blocks(path: &str, language: &str) -> Vec<String> {
    fenced(&page(path)).filter(|(found, _)| *found == language).map(|(_, text)| text.into()).collect()
}

/// A shell that stops at the first failure, with `leadkey` and the tests' Python on its path.
pub fn shell(script: &str) -> Command {
    let programs = [Path::new(leadkey().get_program()), Path::new(&python())].map(|it| it.with_file_name(""));
    let folders = programs.into_iter().filter(|folder| folder.is_dir());
    let path = std::env::join_paths(folders.chain(std::env::split_paths(&std::env::var("PATH").unwrap()))).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).env("PATH", path);
    shell
}

fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// As GitHub makes them.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        words.replace(|it: char| !it.is_alphanumeric() && !" -_".contains(it), "").replace(' ', "-")
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    let name = path.file_name().unwrap().to_string_lossy();
    if path.is_symlink() || name.starts_with('.') || ["target", "node_modules"].contains(&&*name) {
        return Vec::new();
    }
    let Ok(entries) = fs::read_dir(&path) else { return vec![path] };
    entries.flat_map(|entry| files_under(entry.unwrap().path())).collect()
}

/// A page's own links, or the pages that any other file names.
fn references(file: &Path, text: &str) -> Vec<PathBuf> {
    if file.extension().is_some_and(|extension| extension == "md") {
        let prose = prose(text);
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        let resolve = |link: &str| match link.starts_with('#') {
            true => PathBuf::from(format!("{}{link}", file.display())),
            false => file.with_file_name(link),
        };
        return links.filter(|link| !link.contains("://")).map(resolve).collect();
    }
    let words = text.split(|it: char| !it.is_alphanumeric() && !"/.-#".contains(it));
    let pages = words.filter(|word| word.starts_with("docs/") && word.contains(".md"));
    pages.map(|word| repository().join(word.trim_end_matches('.'))).collect()
}

fn resolves(reference: &Path) -> bool {
    match reference.to_str().unwrap().rsplit_once(".md#") {
        Some((stem, anchor)) => {
            fs::read_to_string(format!("{stem}.md")).is_ok_and(|page| anchors(&page).iter().any(|it| it == anchor))
        }
        None => reference.exists(),
    }
}

#[test]
fn every_link_and_every_mention_of_a_page_resolves() {
    let roots = ["README.md", "CHANGELOG.md", "docs", "examples", "clients", "deploy", "proto", "server", "tests"];
    let mut found = Vec::new();
    for file in roots.into_iter().flat_map(|root| files_under(repository().join(root))) {
        let Ok(text) = fs::read_to_string(&file) else { continue };
        found.extend(references(&file, &text).into_iter().map(|reference| (file.clone(), reference)));
    }
    assert!(found.len() > 200, "only {} were found", found.len());
    found.retain(|(_, reference)| !resolves(reference));
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let readme = page("README.md");
    for file in files_under(repository().join("docs")) {
        let name = file.file_name().unwrap().to_str().unwrap();
        assert!(!name.ends_with(".md") || readme.contains(&format!("(docs/{name})")), "{name}");
    }
}
