//! The layers that `docs/architecture.md` describes, checked against the manifests and the gateway's source.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use leadkey_tests::repository;

/// Each crate may depend only on those before it.
const CRATES: &[&str] = &[
    "store", "schema", "error", "planner", "engine", "dynamodb", "blobs", "auth", "budget", "cache", "feed", "catalog",
    "fleet", "gateway", "grpc", "ops", "lint", "control", "cost", "import", "explain", "console", "cli",
];

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().into()
}

/// The names under `[dependencies]` of each crate in `server/`.
fn dependencies() -> BTreeMap<String, Vec<String>> {
    let mut all = BTreeMap::new();
    for folder in entries(&repository().join("server")) {
        let Ok(manifest) = fs::read_to_string(folder.join("Cargo.toml")) else { continue };
        let manifest: toml::Table = manifest.parse().unwrap();
        let listed = manifest.get("dependencies").and_then(toml::Value::as_table);
        all.insert(stem(&folder), listed.into_iter().flat_map(|table| table.keys().cloned()).collect());
    }
    all
}

#[test]
fn a_crate_depends_only_on_earlier_ones() {
    let position = |name: &str| {
        CRATES.iter().position(|known| *known == name).unwrap_or_else(|| panic!("give `{name}` its place in CRATES"))
    };
    for (name, dependencies) in dependencies() {
        let own = position(&name);
        for used in dependencies.iter().filter_map(|it| it.strip_prefix("leadkey-")) {
            assert!(position(used) < own, "`{name}` depends on `{used}`, which comes after it");
        }
    }
}

#[test]
fn the_planner_does_not_depend_on_tokio() {
    let all = dependencies();
    let mut pending = vec!["planner"];
    while let Some(name) = pending.pop() {
        for used in all.get(name).into_iter().flatten() {
            assert!(!used.starts_with("tokio"), "the planner must stay pure, and `{name}` depends on `{used}`");
            pending.extend(used.strip_prefix("leadkey-"));
        }
    }
}

#[test]
fn the_gateways_modules_import_each_other_in_no_cycle() {
    let mut imports = BTreeMap::new();
    for path in entries(&repository().join("server/gateway/src")) {
        let module = stem(&path);
        if module != "lib" {
            let mut names = names_from_the_root(&path, 1);
            names.remove(&module);
            imports.entry(module).or_insert_with(BTreeSet::new).extend(names);
        }
    }
    for (module, names) in &imports {
        for name in names {
            // What `lib.rs` re-exports would hide the module that it comes from.
            assert!(imports.contains_key(name), "`{module}` uses `crate::{name}`: import it from its own module");
        }
    }
    for module in imports.keys() {
        assert_no_cycle(&imports, &mut vec![module]);
    }
}

fn assert_no_cycle<'a>(imports: &'a BTreeMap<String, BTreeSet<String>>, path: &mut Vec<&'a str>) {
    for next in &imports[*path.last().unwrap()] {
        assert!(!path.contains(&next.as_str()), "a cycle of imports: {} -> {next}", path.join(" -> "));
        path.push(next);
        assert_no_cycle(imports, path);
        path.pop();
    }
}

/// The first name of each path from the crate's root, in a file or folder that is `depth` modules below the root.
fn names_from_the_root(path: &Path, depth: usize) -> BTreeSet<String> {
    if path.is_dir() {
        let depth_of = |inner: &Path| if stem(inner) == "mod" { depth } else { depth + 1 };
        return entries(path).iter().flat_map(|inner| names_from_the_root(inner, depth_of(inner))).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = Vec::from_iter(code.lines().filter(|line| !line.trim_start().starts_with("//"))).join(" ");
    let code = code.replace(&"super::".repeat(depth), "crate::");
    code.split("crate::").skip(1).flat_map(first_names).collect()
}

/// `a` of `a::b`, or `a` and `c` of `{a::{b}, c}`.
fn first_names(path: &str) -> Vec<String> {
    let name = |text: &str| String::from_iter(text.trim().chars().take_while(|c| c.is_alphanumeric() || *c == '_'));
    let (mut names, mut depth) = (Vec::new(), 0);
    if !path.starts_with('{') {
        return vec![name(path)];
    }
    for (at, character) in path.char_indices() {
        match character {
            '{' => depth += 1,
            '}' if depth == 1 => break,
            '}' => depth -= 1,
            _ => {}
        }
        if depth == 1 && matches!(character, '{' | ',') {
            names.push(name(&path[at + 1..]));
        }
    }
    // A trailing comma is followed by no name.
    names.retain(|name| !name.is_empty());
    names
}
