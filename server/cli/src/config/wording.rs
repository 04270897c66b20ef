//! Serde's errors, in the terms of someone who writes TOML.

use crate::suggest::nearest;

const TEXT: &str = "text in quotes";
const LIST: &str = "a list in brackets";
const TABLE: &str = "a table of keys";

/// Also suggests the near name for an unknown one.
pub fn reword(message: &str) -> String {
    let mismatch = ["invalid type: ", "invalid value: "].into_iter().find_map(|start| message.strip_prefix(start));
    if let Some((found, wanted)) = mismatch.and_then(|rest| rest.rsplit_once(", expected ")) {
        let wanted = kind(wanted);
        let may_be_secret = [TEXT, LIST, TABLE].contains(&wanted.as_str());
        return format!("expected {wanted}, found {}", value(found, may_be_secret));
    }
    if message.starts_with("wanted ") {
        return "expected a name in quotes".into();
    }
    let message =
        [("unknown field", "unknown key"), ("missing field", "missing key"), ("unknown variant", "unknown value")]
            .into_iter()
            .find_map(|(serdes, ours)| Some(format!("{ours}{}", message.strip_prefix(serdes)?)))
            .unwrap_or_else(|| message.into());
    let mut names = message.split('`').skip(1).step_by(2);
    let near = match names.next() {
        Some(wrong) if message.starts_with("unknown ") => nearest(wrong, names),
        _ => None,
    };
    match (near, message.split_once(", expected")) {
        (Some(near), Some((unknown, _))) => format!("{unknown}; did you mean `{near}`?"),
        _ => message,
    }
}

fn kind(rust: &str) -> String {
    let (least, number) = rust.strip_prefix("a nonzero ").map_or((0, rust), |number| (1, number));
    let up_to = |most: u32| format!("a whole number from {least} to {most}");
    match number {
        "u8" => up_to(u8::MAX.into()),
        "u16" => up_to(u16::MAX.into()),
        "u32" => up_to(u32::MAX),
        "u64" | "usize" => format!("a whole number from {least} up"),
        "f32" | "f64" => "a number".into(),
        "a boolean" => "true or false".into(),
        "a string" | "path string" => TEXT.into(),
        "a sequence" => LIST.into(),
        _ if rust == "a map" || rust.starts_with("struct ") => TABLE.into(),
        _ => rust.into(),
    }
}

fn value(found: &str, may_be_secret: bool) -> &str {
    let kinds =
        [("string ", "text"), ("integer ", "a number"), ("floating point ", "a number"), ("boolean ", "a flag")];
    let shown = |(start, kind)| found.strip_prefix(start).map(|value| if may_be_secret { kind } else { value });
    match found {
        "sequence" => "a list",
        "map" => TABLE,
        _ => kinds.into_iter().find_map(shown).unwrap_or(found),
    }
}
