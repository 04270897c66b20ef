//! A disagreement, with the case that shows it.

use std::collections::BTreeSet;
use std::fmt;

use crate::case::{Call, Case};
use crate::run::{Answer, Verdict};
use crate::value::{Value, join};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    Refused,
    Loads,
    Variant,
    Validated,
    Repeated,
    Leaf,
    Model,
    Serial,
    Spelling,
    Form,
}

impl Check {
    fn meaning(self) -> &'static str {
        match self {
            Self::Refused => "a schema that should load is refused",
            Self::Loads => "a schema that should be refused loads",
            Self::Variant => "a variant differs from the plain run",
            Self::Validated => "validate_only differs from the write",
            Self::Repeated => "a repeat differs from the first answer",
            Self::Leaf => "a request field has no effect",
            Self::Model => "an answer differs from the model's",
            Self::Serial => "no order of concurrent calls explains their answers",
            Self::Spelling => "a write changed an attribute that it was not asked to",
            Self::Form => "an attribute is stored in another form than the model's",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Finding {
    pub check: Check,
    /// What differs, without the values. Shrinking keeps it.
    pub symptom: String,
    /// The shape of the method that is most likely at fault.
    pub shape: String,
    pub detail: String,
    pub case: Case,
}

impl Finding {
    pub fn new(check: Check, case: &Case, call: &Call, symptom: String, detail: String) -> Self {
        let mut case = case.clone();
        // A repeat comes after the next write.
        if check != Check::Repeated {
            case.history.retain(|other| other.id <= call.id);
        }
        let methods =
            case.history.iter().filter(|other| other.id <= call.id).flat_map(|it| case.schema.methods.get(&it.method));
        let methods = Vec::from_iter(methods);
        let suspect = methods.iter().rfind(|method| method.writes()).or(methods.last());
        Self { check, symptom, shape: suspect.map(|method| method.shape.clone()).unwrap_or_default(), detail, case }
    }

    pub fn of_schema(check: Check, case: &Case, method: Option<usize>, detail: String) -> Self {
        let mut case = case.clone();
        if check != Check::Leaf {
            case.history.clear();
            case.planted.clear();
            case.schema.methods.retain(|id, _| method.is_none_or(|method| method == *id));
        }
        let shape = method.and_then(|id| case.schema.methods.get(&id)).map(|method| method.shape.clone());
        // Names in messages have numbers that differ from case to case.
        let symptom = detail.replace(|letter: char| letter.is_ascii_digit(), "");
        Self { check, symptom, shape: shape.unwrap_or_default(), detail, case }
    }

    pub fn of_call(check: Check, case: &Case, call: &Call, expected: &Answer, got: &Answer) -> Self {
        let symptom = match (expected, got) {
            (Ok(expected), Ok(got)) => {
                let mut names = BTreeSet::new();
                differences("the response", Some(expected), Some(got), &mut names);
                format!("differs in {}", join(names.iter().take(1), ""))
            }
            _ => format!("{} became {}", outcome(expected), outcome(got)),
        };
        let text = |answer: &Answer| answer.as_ref().map_or_else(Clone::clone, Value::to_string);
        let detail = format!("at call {}\nexpected {}\n     got {}", call.id, text(expected), text(got));
        Self::new(check, case, call, symptom, detail)
    }

    pub fn of_verdict(case: &Case, call: &Call, verdict: &Verdict) -> Self {
        let expected = verdict.expected.response.clone().ok_or_else(|| verdict.expected.refusals.join(" or "));
        Self::of_call(Check::Model, case, call, &expected, &verdict.answer)
    }

    pub fn summary(&self) -> String {
        format!("{}: {}", self.check.meaning(), self.symptom)
    }
}

fn outcome(answer: &Answer) -> &str {
    answer.as_ref().err().map_or("OK", String::as_str)
}

/// The names of the fields of items that differ.
fn differences(name: &str, expected: Option<&Value>, got: Option<&Value>, names: &mut BTreeSet<String>) {
    let holds_items = |value: &Value| value.as_list().iter().all(|it| matches!(it, Value::Map(_)));
    match (expected, got) {
        _ if expected == got => {}
        (Some(Value::Map(expected)), Some(Value::Map(got))) if !matches!(name, "labels" | "extra") => {
            for name in expected.keys().chain(got.keys()) {
                differences(name, expected.get(name), got.get(name), names);
            }
        }
        (Some(list @ Value::List(expected)), Some(Value::List(got)))
            if holds_items(list) && expected.len() == got.len() =>
        {
            expected.iter().zip(got).for_each(|(expected, got)| differences(name, Some(expected), Some(got), names));
        }
        _ => drop(names.insert(name.into())),
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "seed {}, variant {:?}: {}", self.case.seed, self.case.variant, self.summary())?;
        writeln!(out, "{}{}", self.case, self.detail)
    }
}
