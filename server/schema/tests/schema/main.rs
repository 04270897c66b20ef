//! The schema compiler, through its public interface.

// A panic is how a test fails.
#![allow(clippy::unwrap_used)]

mod cases;
mod files;
mod keys;
mod mangled;
mod options;
mod values;

use leadkey_schema::{Problems, Schema};

/// Compiles declarations that need no header.
fn compile(declarations: &str) -> Result<Schema, Problems> {
    let known = ["duration", "empty", "field_mask", "struct", "timestamp", "wrappers", "any"];
    let imports = String::from_iter(known.map(|name| format!("import \"google/protobuf/{name}.proto\";")));
    let text = format!(
        r#"syntax = "proto3"; import "leadkey/v1/options.proto"; import "google/type/date.proto"; {imports}
        option (leadkey.v1.table) = {{ name: "app" partition_key: "PK" sort_key: "SK" }};
        {declarations}"#
    );
    Schema::from_sources(&[("test.proto", &text)])
}

fn pick<T: Clone>(random: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

/// Short text of the characters that keys find hardest, so that prefixes and delimiters are common.
fn awkward_text(random: &mut fastrand::Rng) -> String {
    let alphabet = ['\0', ' ', '!', '#', '$', '%', '&', '-', '0', '2', '3', 'A', '_', 'a', 'b', '~', 'é', char::MAX];
    (0..random.usize(..5)).map(|_| pick(random, &alphabet)).collect()
}

/// Of any magnitude, and often at an end of the range.
fn any_integer(random: &mut fastrand::Rng) -> i64 {
    let any = random.i64(..) >> random.u32(..64);
    pick(random, &[any, any, any, any, 0, -1, i64::MIN, i64::MAX])
}
