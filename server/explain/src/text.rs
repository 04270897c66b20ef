//! An explanation for people.

use std::fmt::{self, Display, Formatter};

use leadkey_store::{Capacity, Charge, SortRange, Text, Value};
use serde_json::{Value as Json, json};

use crate::Explanation;
use crate::bindings::StepBindings;
use crate::explanation::Units;
use crate::footprint::Touched;
use crate::recorder::{Exchange, items};

const WIDTH: usize = 110;

impl Display for Explanation {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let tenant = self.tenant.as_ref().map_or("with no tenant".into(), |tenant| format!("for tenant {tenant}"));
        writeln!(out, "{} ({}), {tenant}\n\nPolicy", self.method, self.operation)?;
        self.policy.iter().try_for_each(|rule| writeln!(out, "  {:9}  {}", rule.name, rule.text))?;
        if !self.bindings.is_empty() {
            writeln!(out, "\nBindings")?;
            self.bindings.iter().try_for_each(|step| write!(out, "{step}"))?;
        }
        if self.requests.is_empty() {
            write!(out, "\nThe call makes no request of the table, whatever is stored.")?;
            return self.notes.iter().try_for_each(|note| bullet(out, note));
        }
        for (number, request) in (1..).zip(&self.requests) {
            self.request(out, number, request)?;
        }
        writeln!(out, "\nUnits\n  At least {}, before any request that depends on what is stored.", self.least)?;
        writeln!(
            out,
            "  Larger items cost more: a write unit covers 1 KB, on the table and on each index that changes,"
        )?;
        writeln!(
            out,
            "  and a read unit 4 KB, or 8 KB when eventually consistent. A transaction doubles the table's units."
        )?;
        if !self.notes.is_empty() {
            write!(out, "\nWhat may differ")?;
            self.notes.iter().try_for_each(|note| bullet(out, note))?;
            writeln!(out)?;
        }
        let ending = self.supposed.refusal.as_ref().map_or("succeeds".into(), |it| format!("ends in {}", it.reason));
        write!(out, "\nOn {} the call {ending}, and uses {}.", self.stored(), self.supposed.units)?;
        match self.supposed.items {
            0 => write!(out, "\nTo see it on other items, give them with --load TABLE=FILE."),
            _ => Ok(()),
        }
    }
}

impl Explanation {
    fn stored(&self) -> String {
        match self.supposed.items {
            0 => "empty tables".into(),
            count => format!("the {} given", items(count as usize)),
        }
    }

    fn request(&self, out: &mut Formatter<'_>, number: usize, request: &Exchange) -> fmt::Result {
        let when = match request.round {
            1 => "sent whatever is stored".into(),
            _ => format!("depends on the answers before it, and is shown for {}", self.stored()),
        };
        writeln!(out, "\nRequest {number}: {}, {when}", request.wire.operation)?;
        request.footprint.keys.iter().try_for_each(|key| writeln!(out, "  {:9}  {key}", key.action))?;
        writeln!(out, "  {:9}  at least {}", "units", charges(&request.footprint.least))?;
        if self.supposed.items > 0
            && let Some(answer) = request.answer.as_ref()
        {
            let billed = answer.billed.as_ref().map(|billed| format!("; {}", charges(billed)));
            writeln!(out, "  {:9}  {}{}", "answer", answer.summary, billed.unwrap_or_default())?;
        }
        writeln!(out, "\n  {}", layout(&request.wire.body, 2, 2))
    }
}

impl Display for StepBindings {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let reads = if self.may_go_blind { "" } else { ", which reads first" };
        writeln!(out, "  {}{reads}", self.step)?;
        let parts =
            [("key", &self.key[..]), ("from", &self.values), ("mask", self.mask.as_slice()), ("etag", &self.etag)];
        for (label, lines) in parts {
            for (at, line) in lines.iter().enumerate() {
                writeln!(out, "    {:7}  {line}", if at == 0 { label } else { "" })?;
            }
        }
        Ok(())
    }
}

impl Display for Touched {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}", place(&self.table, self.index.as_ref()))?;
        self.key.iter().try_for_each(|(attribute, value)| write!(out, "  {attribute} = {}", literal(value)))?;
        let Some(SortRange { attribute, from, to }) = &self.range else { return Ok(()) };
        let ends = [(">=", from), ("<=", to)].into_iter().filter_map(|(sign, end)| Some((sign, end.as_ref()?)));
        ends.into_iter().try_for_each(|(sign, end)| write!(out, "  {attribute} {sign} {}", literal(end)))
    }
}

impl Display for Units {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let sides =
            [(self.read_units, "read"), (self.write_units, "write")].into_iter().filter(|(units, _)| *units > 0.0);
        let counted = sides.map(|(units, side)| format!("{units} {side} unit{}", if units == 1.0 { "" } else { "s" }));
        out.write_str(&counted.reduce(|read, write| format!("{read} and {write}")).unwrap_or("no units".into()))
    }
}

fn charges(capacity: &Capacity) -> String {
    let each = capacity.charges().iter().map(|&Charge { ref table, ref index, read_units, write_units }| {
        format!("{} on {}", Units { read_units, write_units }, place(table, index.as_ref()))
    });
    Vec::from_iter(each).join(", ")
}

fn place(table: &str, index: Option<&Text>) -> String {
    index.map_or(table.into(), |index| format!("{table}/{index}"))
}

fn literal(value: &Value) -> String {
    match value {
        Value::S(text) => layout(&json!(text), 0, 0),
        Value::N(number) => number.to_string(),
        binary => json!(binary).to_string(),
    }
}

/// JSON that breaks only the objects and lists that do not fit what is left of their line.
fn layout(json: &Json, indent: usize, column: usize) -> String {
    let (ends, members): (_, Vec<(String, &Json)>) = match json {
        Json::Object(members) => {
            (['{', '}'], members.iter().map(|(name, it)| (format!("{}: ", json!(name)), it)).collect())
        }
        Json::Array(members) => (['[', ']'], members.iter().map(|it| (String::new(), it)).collect()),
        scalar => return visible(&scalar.to_string()),
    };
    let inner = indent + 2;
    let members =
        Vec::from_iter(members.iter().map(|(name, it)| visible(name) + &layout(it, inner, inner + name.len())));
    let length: usize = members.iter().map(|member| member.len() + 2).sum();
    let [open, close] = ends;
    if column + length <= WIDTH && !members.iter().any(|member| member.contains('\n')) {
        return format!("{open}{}{close}", members.join(", "));
    }
    format!("{open}\n{:inner$}{}\n{:indent$}{close}", "", members.join(&format!(",\n{:inner$}", "")), "")
}

/// Escapes the control characters that JSON leaves as they are, since a terminal would act on them.
fn visible(json: &str) -> String {
    json.chars().map(|it| if it.is_control() { format!("\\u{:04x}", u32::from(it)) } else { it.into() }).collect()
}

fn bullet(out: &mut Formatter<'_>, text: &str) -> fmt::Result {
    let mut line = String::from("  -");
    for word in text.split(' ') {
        if line.len() + word.len() >= WIDTH {
            write!(out, "\n{}", std::mem::replace(&mut line, "   ".into()))?;
        }
        line = line + " " + word;
    }
    write!(out, "\n{line}")
}
