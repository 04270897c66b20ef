//! The bill, for people.

use std::collections::HashMap;
use std::fmt;

use super::bill::{Bill, Dollars, MethodCost};

const PLANS: [&str; 4] = ["On demand", "Provisioned", "On demand, IA", "Provisioned, IA"];

impl fmt::Display for Bill {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A method goes by the end of its name, unless another has it too.
        let end = |name: &'_ str| name.rsplit('/').next().unwrap_or_default().to_owned();
        let mut uses = HashMap::<String, usize>::new();
        self.methods
            .iter()
            .map(|cost| &cost.method)
            .chain(&self.unpriced)
            .for_each(|name| *uses.entry(end(name)).or_default() += 1);
        let short = |name: &str| if uses.get(&end(name)) == Some(&1) { end(name) } else { name.to_owned() };

        let units = |cost: &MethodCost| {
            let (call, month) = (cost.per_call, cost.per_month);
            let hits = if cost.cache_hits > 0.0 { format!("{}%", count(100.0 * cost.cache_hits)) } else { count(0.0) };
            let figures = [
                call.read_units,
                call.write_units,
                call.index_write_units,
                call.housekeeping_write_units,
                month.read_units,
                month.write_units,
            ];
            [short(&cost.method), count(cost.calls), hits].into_iter().chain(figures.map(count)).collect()
        };
        let headings = [
            "Units",
            "Calls",
            "Cached",
            "Reads/call",
            "Writes/call",
            "(indexes)",
            "(upkeep)",
            "Reads/month",
            "Writes/month",
        ];
        table(out, &headings, self.methods.iter().map(units))?;

        let row = |name: String, dollars: Dollars| [name].into_iter().chain(dollars.all().map(money)).collect();
        let methods = self.methods.iter().map(|cost| row(short(&cost.method), cost.dollars));
        let other = self
            .other
            .iter()
            .map(|cost| row(format!("{}, {} {}", cost.item, count(cost.quantity), cost.unit), cost.dollars));
        writeln!(out)?;
        table(
            out,
            &[&["Dollars in 30 days"][..], &PLANS].concat(),
            methods.chain(other).chain([row("Total".into(), self.total)]),
        )?;

        let place = |it: &super::bill::Provision| {
            let name = it.index.as_ref().map_or(it.table.to_string(), |index| format!("{}/{index}", it.table));
            vec![name, count(it.read_units), count(it.write_units)]
        };
        writeln!(out)?;
        table(out, &["To provision", "Read units", "Write units"], self.capacity.iter().map(place))?;
        if !self.unpriced.is_empty() {
            write!(
                out,
                "\nNot in the traffic file: {}.",
                Vec::from_iter(self.unpriced.iter().map(|name| short(name))).join(", ")
            )?;
        }
        let (dollars, plan) =
            self.total.all().into_iter().zip(PLANS).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
        write!(out, "\nCheapest: {plan}, at ${} a month. IA is the Infrequent Access table class.", money(dollars))
    }
}

/// The first column is ranged left, and the others right.
fn table(out: &mut fmt::Formatter<'_>, headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> fmt::Result {
    let rows = Vec::from_iter([headings.iter().map(|heading| heading.to_string()).collect()].into_iter().chain(rows));
    let widths = Vec::from_iter(
        (0..headings.len()).map(|at| rows.iter().filter_map(|row| row.get(at)).map(String::len).max().unwrap_or(0)),
    );
    for row in &rows {
        for (at, (cell, width)) in row.iter().zip(&widths).enumerate() {
            if at == 0 { write!(out, "{cell:<width$}") } else { write!(out, "  {cell:>width$}") }?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// Such as `0.5`, `24` or `518.4M`.
fn count(number: f64) -> String {
    let (scale, suffix) = [(1e9, "B"), (1e6, "M")].into_iter().find(|(scale, _)| number >= *scale).unwrap_or((1.0, ""));
    let digits = format!("{:.2}", number / scale);
    if number == 0.0 { "-".into() } else { grouped(digits.trim_end_matches('0').trim_end_matches('.')) + suffix }
}

fn money(dollars: f64) -> String {
    grouped(&format!("{:.2}", dollars.max(0.0)))
}

fn grouped(digits: &str) -> String {
    let mut grouped = digits.to_owned();
    (1..digits.find('.').unwrap_or(digits.len())).rev().skip(2).step_by(3).for_each(|at| grouped.insert(at, ','));
    grouped
}
