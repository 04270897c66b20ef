//! Each file that users write or export, as Windows and editors save it.

use super::Folder;
use super::import::LIBRARY;
use crate::shop::SCHEMA;

const TRAFFIC: &str = include_str!("../../../examples/shop/traffic.toml");
const CONFIGURATION: &str = "[schema]\nfiles = ['shop.proto']\n\n[backend]\nkind = 'embedded'\npath = 'data'\n";
const ITEMS: &str =
    "{\"PK\": {\"S\": \"é\"}, \"SK\": {\"S\": \"1\"}}\n{\"PK\": {\"S\": \"b\"}, \"SK\": {\"S\": \"2\"}}\n";

/// Each file, and a command that reads it.
const READERS: [(&str, &str, &str); 6] = [
    ("shop.proto", SCHEMA, "check shop.proto"),
    ("old.proto", SCHEMA, "check shop.proto --against old.proto"),
    ("leadkey.toml", CONFIGURATION, "check --config leadkey.toml"),
    ("traffic.toml", TRAFFIC, "cost traffic.toml shop.proto"),
    ("model.json", LIBRARY, "import model.json"),
    ("items.json", ITEMS, "load --table shop items.json"),
];

fn project() -> Folder {
    let folder = Folder::with(&READERS.map(|(name, text, _)| (name, text)));
    folder.run("table apply").ok();
    folder
}

#[test]
fn line_ends_marks_and_blank_lines_change_nothing() {
    let folder = project();
    for (name, text, command) in READERS {
        let clean = folder.run(command).ok();
        let windows = format!("\u{feff}\r\n{}\r\n", text.replace('\n', " \t\r\n\r\n"));
        for saved in [windows, text.trim_end().replace("  ", "\t")] {
            folder.write(name, saved);
            assert_eq!(folder.run(command).ok(), clean, "{name}");
        }
    }
}

#[test]
fn another_encoding_is_named_as_the_cause() {
    let folder = project();
    for (name, text, command) in READERS {
        // What `>` writes in Windows PowerShell, and then an accent in Windows-1252.
        let utf_16 = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
        let (before, after) = text.split_at(text.find(['"', '\'']).unwrap() + 1);
        folder.write(name, utf_16);
        if command.starts_with("load") {
            // Its file is often the redirected output of AWS's CLI.
            assert!(folder.run(command).ok().contains("Loaded 2 items"));
        } else {
            folder.run(command).failed(&[name, "UTF-8"]);
        }
        folder.write(name, [before.as_bytes(), b"\xe9", after.as_bytes()].concat());
        folder.run(command).failed(&[name, "UTF-8"]);
        folder.write(name, text);
    }
}

#[test]
fn a_comment_allows_its_warning_in_a_file_from_windows() {
    let designs = include_str!("warnings.proto");
    let findings = |text: &str| Folder::with(&[("app.proto", text)]).run("check app.proto --json").ok();
    assert_eq!(findings(&format!("\u{feff}{}", designs.replace('\n', "\r\n"))), findings(designs));
}
