//! What a step may change, and the scopes that its changes need.

use leadkey_store::{Segment, Text};

use super::ensure;
use super::expressions::Namespace;
use super::methods::MethodCompiler;
use crate::expr::{Expr, Operator, Place};
use crate::problem::Checked;
use crate::types::{Field, Role, ScopeSet, Type};
use crate::{Entity, Step, Verb};

impl MethodCompiler<'_> {
    /// Refuses changes that no call may make, and notes the scopes that every call needs.
    pub fn check_changes(&mut self, step: &Step, entity: &Entity, namespace: Namespace<'_>) -> Checked<()> {
        let entity_name = &entity.name;
        ensure!(
            step.apply.is_empty() || step.leaves_item(),
            "there is no item left for `apply` to change",
            "remove `apply`"
        );
        let mut needed = if step.verb == Verb::Get {
            self.access.field_scopes
        } else {
            self.access.field_scopes | step.condition.read_scopes()
        };
        step.leaves(&mut |leaf| {
            if let Expr::Step(_, place) = leaf {
                needed = namespace.deep_scopes(place, |field| field.read_scopes, needed | place.read_scopes);
            }
        });
        for clause in &step.apply {
            let target = &clause.target;
            self.recover(self.check_target(step.verb, entity, target));
            // A value or place that the caller chooses is the caller's write; the schema's own values are not.
            if clause.is_the_callers {
                let inside = if clause.overlays() { declared_write_scopes } else { |field: &Field| field.write_scopes };
                needed = namespace.deep_scopes(target, inside, needed | target.write_scopes);
            }
            // Whether a list has an element at a position tells of its length.
            if target.subscripts.iter().any(|subscript| subscript.is_position) {
                needed = needed | target.read_scopes;
            }
            let Some(operand) = clause.operand() else { continue };
            // Whether a sum leaves its field's range tells of the old value, to one who chooses the amount.
            let is_probed =
                clause.is_the_callers && matches!(operand, Expr::Binary(Operator::Plus | Operator::Minus, ..));
            operand.leaves(&mut |leaf| match leaf {
                Expr::Field(place) if place.path != target.path || is_probed => {
                    needed = namespace.deep_scopes(place, |field| field.read_scopes, needed | place.read_scopes)
                }
                _ => {}
            });
        }
        self.access.field_scopes = needed;
        for template in entity.indexes.iter().flat_map(|key| key.templates()).filter(|_| step.verb.writes()) {
            let attribute = &template.attribute;
            let owner = entity.fields.iter().position(|field| field.attribute == attribute);
            ensure!(
                owner.is_none() || owner == template.whole().and_then(|slot| slot.field),
                "`{entity_name}` cannot be written: `{attribute}` is both a field's attribute and an index key with other text",
                "make the field `key_only`, or the template just that field",
            );
        }
        Ok(())
    }

    fn check_target(&self, verb: Verb, entity: &Entity, target: &Place) -> Checked<()> {
        let name = &target.name;
        ensure!(
            matches!(entity.fields[target.field].role, Role::Unspecified | Role::ExpireTime),
            "`{name}` is filled by Leadkey",
            "take it out of `apply`"
        );
        ensure!(
            !entity.key.fields.contains(&target.field),
            "`{name}` is in the table key, which never changes",
            "delete the item and create another, in one transaction"
        );
        ensure!(
            verb == Verb::Create || !self.touches_immutable(entity, target),
            "`{name}` is immutable, or holds a field that is",
            "set it in a `create`"
        );
        Ok(())
    }

    fn touches_immutable(&self, entity: &Entity, target: &Place) -> bool {
        let messages = &self.compiler.schema.messages;
        let top = &entity.fields[target.field];
        let on_path = |attribute: &Text| target.path.nested.contains(&Segment::Name(attribute.clone()));
        let replaced_whole = matches!(target.ty, Type::Message(_))
            && messages.fields_inside(&target.ty).iter().any(|field| field.immutable);
        top.immutable
            || replaced_whole
            || messages.fields_inside(&top.ty).iter().any(|field| field.immutable && on_path(&field.attribute))
    }
}

/// A hidden field inside a message needs its scopes only of the calls that set it, which the overlay finds.
fn declared_write_scopes(field: &Field) -> ScopeSet {
    if field.write_scopes_implied { ScopeSet::NONE } else { field.write_scopes }
}
