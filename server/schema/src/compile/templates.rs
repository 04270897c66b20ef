//! Parses key templates.

use leadkey_store::{Kind, Text};

use super::ensure;
use crate::problem::{Checked, Issue, refuse};
use crate::template::{Form, Sigma, Slot, Template};
use crate::types::{Field, Integer, Proto, Role, Scalar, Storage};

const MODIFIERS: [&str; 6] = ["escaped", "lower", "desc", "pad", "plain", "or_empty"];

pub(crate) fn template(source: &str, attribute: &Text, max_bytes: usize, fields: &[Field]) -> Checked<Template> {
    ensure!(!source.is_empty(), "the template of `{attribute}` is empty", "DynamoDB has no empty keys");
    let mut pieces = source.split('{');
    let prefix = literal(pieces.next().unwrap_or_default())?;
    let mut slots: Vec<Slot> = Vec::new();
    for piece in pieces {
        let (part, suffix) =
            piece.split_once('}').ok_or_else(|| Issue::new("a `{` is not closed", "write parts as `{field}`"))?;
        let before = slots.last().map_or(&prefix, |slot| &slot.suffix);
        if let Some(Slot { name, .. }) =
            slots.last().filter(|slot| before.is_empty() && (slot.width().is_none() || slot.or_empty))
        {
            return refuse(
                format!("nothing marks the end of `{name}` in `{source}`"),
                "put a delimiter, such as `#`, after it",
            );
        }
        let is_whole = part.len() + 2 == source.len();
        slots.push(slot(part, before, literal(suffix)?, is_whole, fields)?);
    }
    // Where a part ends must never decide whose item it is.
    let (role_of, count) = (|slot: &Slot| slot.field.map(|field| fields[field].role), slots.len());
    let after_tenant = slots.iter().rposition(|slot| role_of(slot) == Some(Role::Tenant)).map_or(0, |at| at + 1);
    for slot in slots.iter_mut().take(count.saturating_sub(1)).skip(after_tenant) {
        let has_attribute = slot.field.is_some_and(|field| !fields[field].key_only);
        slot.may_hold_delimiter = has_attribute && slot.form == Form::Text && !slot.descending;
    }
    let kind = slots.first().filter(|slot| slot.form == Form::Whole).map_or(Kind::S, |slot| slot.scalar.kind());
    let template = Template { source: source.into(), attribute: attribute.clone(), kind, max_bytes, prefix, slots };
    ensure!(
        template.literal_bytes() > 0 || template.slots.iter().any(|slot| !slot.or_empty),
        "`{source}` could be an empty key",
        "add literal text, or remove `|or_empty`",
    );
    Ok(template)
}

fn literal(text: &str) -> Checked<Text> {
    ensure!(!text.contains('}'), "a `}}` closes nothing", "write parts as `{{field}}`");
    Ok(text.into())
}

fn slot(part: &str, before: &str, suffix: Text, is_whole: bool, fields: &[Field]) -> Checked<Slot> {
    let (name, modifiers) = part
        .split_once('|')
        .map_or((part, Vec::new()), |(name, rest)| (name, rest.split('|').map(str::trim).collect()));
    let name = name.trim();
    let (field, scalar) = match name {
        "$shard" => (None, Scalar::plain(Proto::Integer(Integer::Uint32))),
        _ => {
            let is_named =
                |field: &Field| if name == "$tenant" { field.role == Role::Tenant } else { field.name == name };
            let known = fields.iter().map(|field| field.name.as_str()).chain(["$tenant", "$shard"]);
            let at = fields
                .iter()
                .position(is_named)
                .ok_or_else(|| Issue::unknown(format!("the entity has no field `{name}`"), name, known))?;
            let not_scalar = || {
                Issue::new(
                    format!("`{name}` cannot be in a key"),
                    "keys hold text, numbers, bytes, booleans, enums and times",
                )
            };
            (Some(at), fields[at].scalar().ok_or_else(not_scalar)?.clone())
        }
    };
    let mut slot = Slot {
        name: name.into(),
        field,
        form: natural_form(&scalar),
        scalar,
        lower: false,
        sigma: Sigma::Standard,
        refuses_capitals: false,
        descending: false,
        or_empty: false,
        may_hold_delimiter: false,
        suffix,
    };
    match field.map(|field| fields[field].role) {
        None => {
            ensure!(modifiers.is_empty(), "`{{$shard}}` takes no modifiers", "it is always plain decimal");
            return Ok(Slot { form: Form::Plain, ..slot });
        }
        Some(Role::Tenant) => ensure!(
            !modifiers.contains(&"or_empty") && !modifiers.contains(&"desc"),
            "the tenant takes neither `|or_empty` nor `|desc`",
            "every item has a tenant, and no list runs over tenants in order",
        ),
        Some(Role::Shard) => return refuse(format!("`{name}` is the shard"), "write it as `{$shard}`"),
        _ => {}
    }
    if is_whole && modifiers.is_empty() && slot.scalar.kind() != Kind::Bool {
        return Ok(Slot { form: Form::Whole, ..slot });
    }
    modifiers.iter().try_for_each(|modifier| modify(&mut slot, modifier, before))?;
    ensure!(
        slot.form != Form::Plain || modifiers.contains(&"plain"),
        "`{name}` may have a fraction, so has no fixed width inside a text key",
        "write `{{{name}|plain}}`, which serves no ranges, or make the field the whole key",
    );
    let reverses = match &slot.scalar.storage {
        Storage::Formatted(format) => format.reverses(),
        _ => slot.sorts() && slot.form != Form::Bool,
    };
    ensure!(
        !slot.descending || reverses,
        "`{name}` has no order in this key for `|desc` to reverse",
        "`|desc` is for text, bytes, fixed-width integers and times that sort by their digits alone",
    );
    Ok(slot)
}

fn natural_form(scalar: &Scalar) -> Form {
    match (&scalar.proto, &scalar.storage) {
        (_, Storage::Formatted(_)) => Form::Time,
        (Proto::String, _) | (Proto::Enum(_), Storage::Text) => Form::Text,
        (Proto::Integer(_) | Proto::Enum(_), _) | (_, Storage::Epoch { .. }) => Form::Integer,
        (Proto::Bytes, _) => Form::Hex,
        (_, Storage::Bit) => Form::Padded(1),
        (Proto::Bool, _) => Form::Bool,
        _ => Form::Plain,
    }
}

fn modify(slot: &mut Slot, modifier: &str, before: &str) -> Checked<()> {
    let name = slot.name.clone();
    let is_text = matches!(slot.form, Form::Text | Form::Escaped { .. });
    let is_number = matches!(slot.form, Form::Integer | Form::Plain);
    match modifier.split_once(':') {
        None if modifier == "desc" => slot.descending = true,
        None if modifier == "or_empty" => slot.or_empty = true,
        None if modifier == "lower" && (is_text || slot.form == Form::Time) => slot.lower = true,
        None if modifier == "plain" && is_number => slot.form = Form::Plain,
        // Text is plain already.
        None if modifier == "plain" && is_text => {}
        None if modifier == "escaped" && is_text => {
            let after = slot.suffix.chars().next();
            ensure!(
                after.is_none_or(|after| !after.is_alphanumeric() && after != '%'),
                "`{name}` is escaped, so punctuation other than `%` must follow it",
                "put a delimiter, such as `#`, after it",
            );
            let delimiter = after.or(before.chars().next_back().filter(|before| !before.is_alphanumeric()));
            slot.form = Form::Escaped { delimiter: delimiter.unwrap_or('#') };
        }
        Some(("pad", width)) if is_number => {
            let width = width.parse().ok().filter(|width| (1..=38).contains(width));
            slot.form = Form::Padded(width.ok_or_else(|| {
                Issue::new(format!("`|{modifier}` has no valid width"), "give 1 to 38, as in `|pad:8`")
            })?);
        }
        _ if MODIFIERS.contains(&modifier) || modifier.starts_with("pad:") => {
            let hint = "`|escaped` is for text, and `|lower` for text and times; `|pad:8` and `|plain` are for numbers";
            return refuse(format!("`|{modifier}` does not fit `{name}`"), hint);
        }
        _ => return Err(Issue::unknown(format!("`|{modifier}` is not a modifier"), modifier, MODIFIERS)),
    }
    Ok(())
}
