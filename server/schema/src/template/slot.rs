//! One `{field|modifiers}` of a template: a value as key text, and back.

use std::fmt::Write;

use leadkey_store::{Number, Text, Value};

use crate::fault::{Fault, Result};
use crate::types::{Scalar, Storage};

/// Holds any 64-bit integer, so widening a field's type keeps its keys.
const INTEGER_WIDTH: usize = 20;
/// Added to a negative integer, so that its digits sort in value order after the minus sign.
const NEGATIVE_BIAS: i128 = 10i128.pow(INTEGER_WIDTH as u32 - 1);
/// Sorts after every digit: the sign of a negative `|desc` integer, and the end of `|desc` text.
const AFTER_DIGITS: char = '~';
/// `|escaped` escapes every character up to this one, which keeps order and covers `#`.
pub(crate) const ESCAPE: char = '%';

#[derive(Debug, Clone)]
pub struct Slot {
    pub name: Text,
    /// The entity's field; `None` for `{$shard}`.
    pub field: Option<usize>,
    /// How the field is stored.
    pub scalar: Scalar,
    pub form: Form,
    pub lower: bool,
    pub sigma: Sigma,
    /// A tenant that only this lower-cased part tells from others, and so must be in lower case itself.
    pub refuses_capitals: bool,
    pub descending: bool,
    pub or_empty: bool,
    /// Whether an item's attribute can say where the part ends, so that a stored key may hold the delimiter in it.
    pub may_hold_delimiter: bool,
    /// The literal text that follows.
    pub suffix: Text,
}

/// Which small sigma a lower-cased key has at the end of a word. No other letter has two.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sigma {
    /// `ς` for a capital, as Unicode says.
    Standard,
    /// `σ` for a capital, as Leadkey 0.1.0 wrote.
    Released,
    AlwaysMedial,
    AlwaysFinal,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Form {
    /// The key is the stored value itself.
    Whole,
    Text,
    /// A formatted time.
    Time,
    /// Percent-encoded text, in which `delimiter` is escaped too.
    Escaped {
        delimiter: char,
    },
    Hex,
    Bool,
    Integer,
    Padded(usize),
    /// A number in its shortest decimal form.
    Plain,
}

impl Slot {
    pub(super) fn empty(&self) -> Fault {
        Fault::request("is part of a key and may not be empty").within(&self.name)
    }

    /// Whether the field's value can be recovered from the key.
    pub fn reads_back(&self) -> bool {
        !self.lower || self.refuses_capitals
    }

    /// Whether key order is value order, or its reverse.
    pub fn sorts(&self) -> bool {
        match (&self.form, &self.scalar.storage) {
            (_, Storage::Formatted(format)) => format.sorts,
            (Form::Whole, storage) => *storage != Storage::Text,
            (Form::Escaped { delimiter }, _) => *delimiter <= ESCAPE,
            (form, _) => *form != Form::Plain,
        }
    }

    /// The length of the slot's text, where that is constant.
    pub fn width(&self) -> Option<usize> {
        match (&self.form, &self.scalar.storage) {
            (Form::Integer, _) => Some(INTEGER_WIDTH),
            (Form::Padded(width), _) => Some(*width),
            (Form::Time, Storage::Formatted(format)) => format.width,
            _ => None,
        }
    }

    /// A bound on the length of a slot that does not accept all text.
    pub(super) fn longest(&self) -> Option<usize> {
        match self.form {
            Form::Integer | Form::Padded(_) => self.width(),
            Form::Bool => Some("false".len()),
            Form::Plain => Some("-0.".len() + 130 + 38),
            _ => None,
        }
    }

    pub(super) fn accepts(&self, text: &str) -> bool {
        let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        match self.form {
            _ if text.is_empty() => self.or_empty,
            Form::Integer => {
                text.len() == INTEGER_WIDTH && digits(text.strip_prefix(['-', AFTER_DIGITS]).unwrap_or(text))
            }
            Form::Padded(width) => text.len() == width && digits(text),
            Form::Plain if self.field.is_none() => digits(text),
            Form::Plain => text.parse::<Number>().is_ok(),
            Form::Bool => matches!(text, "true" | "false"),
            _ => true,
        }
    }

    /// Whether the value goes into the key as a number, however its attribute holds it.
    fn is_numeric(&self) -> bool {
        matches!(self.form, Form::Integer | Form::Padded(_) | Form::Plain)
    }

    pub fn write_stored(&self, stored: Option<&Value>, key: &mut String) -> Result<()> {
        let start = key.len();
        if let Some(stored) = stored {
            let written = self.scalar.load(stored).and_then(|logical| self.write(&logical, key));
            written.map_err(|fault| fault.within(&self.name))?;
        }
        if key.len() == start && !self.or_empty { Err(self.empty()) } else { Ok(()) }
    }

    /// Appends a logical value's key text.
    pub(super) fn write(&self, logical: &Value, key: &mut String) -> Result<()> {
        let start = key.len();
        self.write_prefix(logical, key)?;
        if self.ends_itself() && key.len() > start {
            key.push(AFTER_DIGITS);
        }
        Ok(())
    }

    /// Reversed text needs an end mark that sorts last, so that a string follows the longer ones that it begins.
    pub(super) fn ends_itself(&self) -> bool {
        self.descending && matches!(self.form, Form::Text | Form::Escaped { .. } | Form::Hex)
    }

    /// Appends the text that starts the key text of every value that begins with this one.
    pub(super) fn write_prefix(&self, logical: &Value, key: &mut String) -> Result<()> {
        let stored;
        let value = match &self.scalar.storage {
            Storage::Logical => logical,
            Storage::Text if self.is_numeric() => logical,
            _ => {
                stored = self.scalar.store(logical.clone())?;
                &stored
            }
        };
        let start = key.len();
        match value {
            Value::S(text) if self.refuses_capitals && self.cased(text) != *text => {
                return Err(Fault::caller("is not in lower case, and only a lower-cased key would hold it"));
            }
            Value::S(text) if self.lower => self.write_text(&self.cased(text), key),
            Value::S(text) => self.write_text(text, key),
            Value::B(bytes) => self.write_hex(bytes, key),
            Value::Bool(flag) => key.push_str(if *flag { "true" } else { "false" }),
            number => self.write_number(number.as_number().unwrap_or_default(), key)?,
        }
        if self.descending && !self.ends_itself() {
            let reversed = mirror_digits(&key[start..], self.form == Form::Integer);
            key.replace_range(start.., &reversed);
        }
        Ok(())
    }

    /// The text in the case that the key has it.
    pub(crate) fn cased(&self, text: &str) -> Text {
        match self.sigma {
            _ if !self.lower => text.into(),
            Sigma::Standard => Text::from_str_to_lowercase(text),
            Sigma::Released => text.chars().flat_map(char::to_lowercase).collect(),
            Sigma::AlwaysMedial => fold(text),
            Sigma::AlwaysFinal => Text::from_str_to_lowercase(&text.replace('σ', "Σ")),
        }
    }

    fn write_text(&self, text: &str, key: &mut String) {
        match self.form {
            _ if self.ends_itself() => self.write_hex(text.as_bytes(), key),
            Form::Escaped { delimiter } => text.chars().for_each(|character| {
                if character > ESCAPE && character != delimiter {
                    return key.push(character);
                }
                character
                    .encode_utf8(&mut [0; 4])
                    .bytes()
                    .for_each(|byte| write!(key, "%{byte:02X}").unwrap_or_default());
            }),
            _ => key.push_str(text),
        }
    }

    fn write_hex(&self, bytes: &[u8], key: &mut String) {
        bytes
            .iter()
            .for_each(|byte| write!(key, "{:02x}", if self.descending { !byte } else { *byte }).unwrap_or_default());
    }

    fn write_number(&self, number: Number, key: &mut String) -> Result<()> {
        let _ = match (&self.form, number.to_i128()) {
            (Form::Plain, _) => write!(key, "{number}"),
            (Form::Integer, Some(value)) if (0..10 * NEGATIVE_BIAS).contains(&value) => write!(key, "{value:020}"),
            (Form::Integer, Some(value)) if (-NEGATIVE_BIAS..0).contains(&value) => {
                write!(key, "-{:019}", value + NEGATIVE_BIAS)
            }
            (&Form::Padded(width), Some(value @ 0..)) if value.checked_ilog10().unwrap_or(0) < width as u32 => {
                write!(key, "{value:0width$}")
            }
            _ => {
                let digits = self.width().unwrap_or_default();
                return Err(Fault::request(format_args!("does not fit the {digits} digits of its key")));
            }
        };
        Ok(())
    }

    /// The stored value that key text stands for.
    pub(super) fn read(&self, text: &str) -> Result<Option<Value>> {
        if text.is_empty() {
            return Ok(None);
        }
        let value = self.parse(text).ok_or_else(|| Fault::stored("cannot be read back from its key"))?;
        Ok(Some(match value {
            Value::N(number) if self.scalar.storage == Storage::Text => Value::S(number.to_text()),
            value => value,
        }))
    }

    fn parse(&self, text: &str) -> Option<Value> {
        if self.ends_itself() {
            let bytes: Vec<u8> = from_hex(text.strip_suffix(AFTER_DIGITS)?)?.into_iter().map(|byte| !byte).collect();
            return if self.form == Form::Hex {
                Some(Value::B(bytes.into()))
            } else {
                Text::from_utf8(bytes).ok().map(Value::S)
            };
        }
        let text = if self.descending { mirror_digits(text, self.form == Form::Integer) } else { text.into() };
        Some(match self.form {
            Form::Whole | Form::Text | Form::Time => Value::S(text),
            Form::Escaped { .. } => Value::S(unescape(&text)?),
            Form::Hex => Value::B(from_hex(&text)?.into()),
            Form::Bool => Value::Bool(text == "true"),
            Form::Integer if text.starts_with('-') => {
                Value::N(Number::from_i128(text[1..].parse::<i128>().ok()? - NEGATIVE_BIAS).ok()?)
            }
            Form::Integer | Form::Padded(_) | Form::Plain => Value::N(text.parse().ok()?),
        })
    }
}

/// Text as a lower-cased key compares it. Both small sigmas are one, so that a prefix of a text stays a prefix.
pub fn fold(text: &str) -> Text {
    text.chars().flat_map(char::to_lowercase).map(|small| if small == 'ς' { 'σ' } else { small }).collect()
}

/// Reverses the order of fixed-width text, and is its own inverse.
fn mirror_digits(text: &str, signed: bool) -> Text {
    let mirror = |character| match character {
        '0'..='9' => char::from(b'9' - (character as u8 - b'0')),
        '-' if signed => AFTER_DIGITS,
        AFTER_DIGITS if signed => '-',
        other => other,
    };
    text.chars().map(mirror).collect()
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok()).collect()
}

fn unescape(text: &str) -> Option<Text> {
    let mut pieces = text.split(ESCAPE);
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (code, rest) = piece.split_at_checked(2)?;
        bytes.extend(from_hex(code)?);
        bytes.extend(rest.bytes());
    }
    Text::from_utf8(bytes).ok()
}
