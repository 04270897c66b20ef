//! Why some of an entity's items are not in an index that they have the fields for.

use leadkey_store::Value;

use super::columns::Column;
use super::entity::{Entity, Key};
use super::keys::Part;
use super::shapes::Shape;

/// With fewer items than this on either side, too many fields tell them apart by chance.
const LEAST_EVIDENCE: usize = 2;

impl Entity<'_> {
    /// Gives an index a `when` if just one field tells its items from the others.
    pub fn find_conditions(&mut self) {
        for at in 0..self.indexes.len() {
            let (index, key) = &self.indexes[at];
            let (inside, outside): (Vec<_>, Vec<_>) =
                (0..self.rows.len()).partition(|row| index.holds(self.rows[*row]));
            // An item that lacks a field of the key is rightly out of the index.
            let outside = Vec::from_iter(outside.into_iter().filter(|row| self.is_complete(key, *row)));
            if outside.is_empty() {
                continue;
            }
            let stored = self.columns.iter().filter(|column| column.attribute.is_some() && column.role.is_none());
            let conditions = Vec::from_iter(stored.filter_map(|column| condition(column, &inside, &outside)));
            let lacking = format!(
                "{} of {} sampled items could be in index `{}`, and are not.",
                outside.len(),
                self.rows.len(),
                index.name
            );
            // A value that only this key holds would be lost when its item left the index.
            let may_leave = self.index_only_columns(key).is_empty();
            match &conditions[..] {
                [only] if may_leave && inside.len().min(outside.len()) >= LEAST_EVIDENCE => {
                    self.decisions.push(format!(
                        "{lacking} Its `when` is drafted from the one field that tells them from the others. Check it."
                    ));
                    self.indexes[at].1.when = Some(only.clone());
                }
                _ => self.decisions.push(format!(
                    "{lacking} If that is meant, add a `when`; if not, `leadkey backfill` repairs them."
                )),
            }
        }
    }

    fn is_complete(&self, key: &Key, row: usize) -> bool {
        key.parts().all(|part| match part {
            Part::Field { column, may_be_empty: false, .. } => {
                self.columns[*column].value(row).is_some_and(|it| it.size() > 0)
            }
            _ => true,
        })
    }
}

/// A condition on the column that holds in each row `inside`, and in none `outside`.
fn condition(column: &Column<'_>, inside: &[usize], outside: &[usize]) -> Option<String> {
    let name = &column.name;
    let separates = |holds: &dyn Fn(Option<&Value>) -> bool| {
        inside.iter().all(|row| holds(column.value(*row))) && !outside.iter().any(|row| holds(column.value(*row)))
    };
    if matches!(column.shape, Shape::Bool | Shape::Flag) {
        let is_true = |value: Option<&Value>| value.is_some_and(|it| *it == Value::Bool(true) || *it == Value::from(1));
        let wanted = [true, false].into_iter().find(|wanted| separates(&|value| is_true(value) == *wanted));
        if let Some(wanted) = wanted {
            return Some(format!("{name} = {wanted}"));
        }
    }
    if separates(&|value| value.is_some()) {
        return Some(format!("attribute_exists({name})"));
    }
    if separates(&|value| value.is_none()) {
        return Some(format!("attribute_not_exists({name})"));
    }
    let first_text = |rows: &[usize]| column.value(*rows.first()?)?.as_text().filter(|_| column.shape == Shape::Text);
    let literal = |text: &str| format!("'{}'", text.replace('\'', "''"));
    if let Some(text) =
        first_text(inside).filter(|text| separates(&|value| value.and_then(Value::as_text) == Some(text)))
    {
        return Some(format!("{name} = {}", literal(text)));
    }
    let text = first_text(outside).filter(|text| separates(&|value| value.and_then(Value::as_text) != Some(text)))?;
    Some(format!("{name} <> {}", literal(text)))
}
