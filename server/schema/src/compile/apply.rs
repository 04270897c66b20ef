//! Type-checks `apply`.

use super::class::Class;
use super::ensure;
use super::expressions::{Namespace, convert};
use crate::expr::syntax::{self, Change, Node, Root};
use crate::expr::{Clause, Edit, Expr};
use crate::problem::{Checked, refuse};
use crate::types::Type;

impl Namespace<'_> {
    pub fn clauses(&self, source: &str) -> Checked<Vec<Clause>> {
        if source.trim().is_empty() {
            return Ok(Vec::new());
        }
        let clauses = syntax::changes(source)?.iter().map(|change| self.clause(change)).collect::<Checked<_>>()?;
        Clause::in_order(clauses)
            .or_else(|name| refuse(format!("`{name}` is changed twice"), "give each field one clause"))
    }

    fn clause(&self, change: &Change) -> Checked<Clause> {
        let (Change::Set(node, _) | Change::Remove(node) | Change::Add(node, _) | Change::Delete(node, _)) = change;
        let (Node::Reference(Root::Item, _) | Node::Subscripted(..), (Expr::Field(target), class)) =
            (node, self.opaque(node, None)?)
        else {
            return refuse("a clause changes a field of the entity", "write the field's name, without `:` or `$`");
        };
        let (name, is_set) = (&target.name, matches!(target.ty, Type::Set(_)));
        let is_large = self.item.is_some_and(|fields| fields[target.field].large.is_some());
        let edit = match change {
            Change::Remove(_) => Edit::Remove,
            Change::Set(_, value) if is_large => Edit::Set(convert(self.opaque(value, Some(&class))?, &class)?),
            Change::Set(_, value) => Edit::Set(self.value_as(value, &class)?),
            Change::Add(_, members) if is_set => Edit::AddMembers(self.value_as(members, &class)?),
            Change::Add(_, step) => {
                ensure!(
                    matches!(class, Class::Number | Class::Duration),
                    "`ADD` needs a number or a set, and `{name}` is {class}",
                    "for a list, use `SET {name} = list_append({name}, ...)`"
                );
                let sum = Node::Sum { subtracts: false, left: Box::new(node.clone()), right: Box::new(step.clone()) };
                Edit::Set(self.value_as(&sum, &class)?)
            }
            Change::Delete(_, members) => {
                ensure!(
                    is_set,
                    "`DELETE` takes members out of a set, and `{name}` is not one",
                    "use `REMOVE {name}`, or give the field `encoding = SET`"
                );
                Edit::DeleteMembers(self.value_as(members, &class)?)
            }
        };
        Ok(Clause::new(target, edit))
    }
}
