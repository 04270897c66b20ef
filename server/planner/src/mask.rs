//! Which of a step's values one call stores.

use std::fmt::Display;

use leadkey_error::{Error, Result};
use leadkey_schema::expr::{Bindings, NO_ITEM};
use leadkey_schema::types::Role;
use leadkey_schema::{Binding, Entity, Mask, Step};
use leadkey_store::Value;
use leadkey_store::limits::NESTING;

const MAX_PATHS: usize = 256;

pub(crate) enum Selection<'a> {
    /// The populated values, and those of these fields.
    Populated(&'a [usize]),
    All,
    /// Each a value, and the path on inside it.
    Paths(Vec<(&'a Binding, Vec<&'a str>)>),
}

impl<'a> Selection<'a> {
    pub fn of(step: &'a Step, entity: &Entity, bindings: &Bindings<'a>) -> Result<Self> {
        let listed = match &step.mask {
            Mask::Populated { always } => return Ok(Self::Populated(always)),
            Mask::All => return Ok(Self::All),
            Mask::Given(mask) => match mask.stored(bindings, NO_ITEM) {
                Some(Value::M(mask)) => mask.get("paths"),
                _ => None,
            },
        };
        let Some(Value::L(paths)) = listed else { return Ok(Self::Populated(&[])) };
        if matches!(&paths[..], [only] if only.as_text() == Some("*")) {
            return Ok(Self::All);
        }
        if paths.len() > MAX_PATHS {
            return Err(refusal(format_args!("has more than {MAX_PATHS} paths")));
        }
        let mut selected = Vec::new();
        for path in paths.iter().filter_map(Value::as_text) {
            let mut names = split(path)?;
            let top = names.remove(0);
            let Some(field) = entity.fields.iter().position(|field| field.name == top && field.number != 0) else {
                return Err(refusal(format_args!("names `{top:.100}`, which is not a field of {}", entity.name)));
            };
            // A mask made from a whole message names its key and what Leadkey fills, which change nothing.
            let is_fixed = entity.key.fields.contains(&field)
                || !matches!(entity.fields[field].role, Role::Unspecified | Role::ExpireTime);
            match step.values.iter().find(|binding| binding.field == field) {
                Some(binding) => selected.push((binding, names)),
                None if is_fixed && names.is_empty() => {}
                None => {
                    return Err(refusal(format_args!(
                        "names `{top}`, which this method does not take from the request"
                    )));
                }
            }
        }
        Ok(Self::Paths(selected))
    }
}

/// The names of a path, of which there is at least one. As in AIP-161, a name in backticks may hold any text.
fn split(path: &str) -> Result<Vec<&str>> {
    let (mut names, mut rest) = (Vec::new(), Some(path));
    while let Some(text) = rest {
        let name;
        (name, rest) = match text.strip_prefix('`') {
            Some(quoted) => match (quoted.split_once("`."), quoted.strip_suffix('`')) {
                (Some((name, rest)), _) => (name, Some(rest)),
                (None, Some(name)) => (name, None),
                (None, None) => return Err(refusal("has a backtick that does not close at the end of a name")),
            },
            None => text.split_once('.').map_or((text, None), |(name, rest)| (name, Some(rest))),
        };
        if name == "*" && !text.starts_with('`') {
            return Err(refusal("has a `*` beside other names: name the whole field, or each key in it"));
        }
        if names.len() == NESTING {
            return Err(refusal(format_args!("has a path of more than {NESTING} names")));
        }
        names.push(name);
    }
    Ok(names)
}

fn refusal(problem: impl Display) -> Error {
    Error::bad_request("update_mask", problem)
}
