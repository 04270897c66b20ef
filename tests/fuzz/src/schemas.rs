//! A schema of the repository with some of its options' values, or its fields' types, replaced. One that compiles is
//! reviewed and served: its tables are created, and each method is called.
//!
//! An input is the schema's number, then a line for each replacement: two bytes that say where, and the new text.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use leadkey_catalog::TableNames;
use leadkey_lint::changes::{self, Relation, Version};
use leadkey_lint::warnings;
use leadkey_schema::{Operation, Schema, fuzzing};

use crate::input::Input;
use crate::protos::PROTOS;
use crate::requests;
use crate::stage::Stage;

const EXPRESSIONS: [&str; 6] = ["where", "filter", "apply", "condition", "when", "require"];
const MOST_REPLACEMENTS: usize = 4;

static SITES: LazyLock<Vec<Vec<Site>>> = LazyLock::new(|| PROTOS.iter().map(|proto| sites(&proto.text)).collect());

/// Quoted text, a bare word after `:`, or the type that starts a field.
struct Site {
    span: Range<usize>,
    is_quoted: bool,
    is_expression: bool,
}

fn sites(text: &str) -> Vec<Site> {
    let (mut sites, mut at) = (Vec::new(), 0);
    let is_word = |character: char| character.is_ascii_alphanumeric() || "._".contains(character);
    while let Some(first) = text[at..].chars().next() {
        let (before, rest) = (&text[..at], &text[at..]);
        let length = match first {
            '"' => rest[1..].find('"').map_or(rest.len(), |end| end + 2),
            '/' => rest.find('\n').unwrap_or(rest.len()),
            _ => rest.find(|character| !is_word(character)).unwrap_or(rest.len()).max(first.len_utf8()),
        };
        let is_type = before.ends_with("\n  ") && !["rpc ", "option "].iter().any(|word| rest.starts_with(word));
        let is_value = before.ends_with(": ") || (first == '"' && !before.ends_with("import "));
        if first == '"' && is_value || is_word(first) && (is_value || is_type) {
            let is_expression = EXPRESSIONS.iter().any(|option| before.trim_end_matches([':', ' ']).ends_with(option));
            sites.push(Site { span: at..at + length, is_quoted: first == '"', is_expression });
        }
        at += length;
    }
    sites
}

/// Each distinct expression, template and time format, in its own place.
pub fn seeds() -> Vec<Vec<u8>> {
    let (mut seeds, mut seen) = (Vec::new(), HashSet::new());
    for (number, (proto, sites)) in PROTOS.iter().zip(&*SITES).enumerate() {
        for (at, site) in sites.iter().enumerate() {
            let text = proto.text[site.span.clone()].trim_matches('"');
            if (site.is_expression || text.contains(['|', '%']) || at % 40 == 0) && seen.insert(text) {
                seeds.push([&[number as u8][..], &(at as u16).to_le_bytes(), text.as_bytes()].concat());
            }
        }
    }
    seeds
}

pub fn run(bytes: &[u8]) {
    let mut input = Input(bytes);
    let number = input.below(PROTOS.len());
    let (mut text, sites, mut replacements) = (PROTOS[number].text.clone(), &SITES[number], BTreeMap::new());
    while !input.0.is_empty() && replacements.len() < MOST_REPLACEMENTS {
        let at = usize::from(u16::from_le_bytes([input.byte(), input.byte()])) % sites.len();
        let (site, new) = (&sites[at], String::from_utf8_lossy(input.line()));
        // Compiling takes milliseconds, so most of what would only be a syntax error stops here.
        let is_plain = new.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-<>, ".contains(&byte));
        let may_compile = if site.is_expression { fuzzing::is_expression(&new) } else { site.is_quoted || is_plain };
        if !may_compile && !xxhash_rust::xxh3::xxh3_64(bytes).is_multiple_of(256) {
            return;
        }
        replacements.insert(at, if site.is_quoted { quoted(&new) } else { new.into() });
    }
    replacements.iter().rev().for_each(|(at, new)| text.replace_range(sites[*at].span.clone(), new));
    match Schema::from_sources(&[("fuzz.proto", &text)]) {
        Ok(schema) => {
            review(PROTOS[number].schema(), &schema);
            serve(Arc::new(schema), &text);
        }
        Err(problems) => assert!(!problems.0.is_empty() && !problems.to_string().is_empty()),
    }
}

fn quoted(text: &str) -> String {
    let escape = |character: char| match character {
        '\0'..' ' | '"' | '\\' => format!("\\{:03o}", character as u8),
        _ => character.into(),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(escape)))
}

/// What `check` does.
fn review(old: &Schema, new: &Schema) {
    warnings::find(new);
    let [Ok(old_names), Ok(names)] = [old, new].map(|schema| TableNames::new(schema, &BTreeMap::new())) else { return };
    let new = || Version { schema: new, names: &names };
    changes::compare(Version { schema: old, names: &old_names }, new(), Relation::Versions);
    assert!(changes::compare(new(), new(), Relation::Versions).findings.is_empty());
}

fn serve(schema: Arc<Schema>, text: &str) {
    let stage = Stage::for_input();
    let (gateway, authorization) = (stage.gateway(schema.clone(), text), stage.authorization(&schema, None));
    let mut methods = Vec::from_iter(&schema.methods);
    methods.sort_by_key(|method| !matches!(method.operation, Operation::Write(_)));
    for method in methods {
        let body = requests::message(&method.descriptor.input(), &mut Input(&[]), 0);
        stage.call_soundly(&gateway, method, body, &authorization);
    }
    stage.retire(&gateway);
}
