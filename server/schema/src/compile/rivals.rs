//! Which entities of a table could claim each other's keys.

use leadkey_store::Value;

use super::{Compiler, ensure};
use crate::problem::Checked;
use crate::template::Template;
use crate::{Entity, EntityId, Tenancy};

impl Compiler {
    pub(super) fn find_rivals(&mut self, id: EntityId) -> Checked<()> {
        let entity = &self.schema[id];
        let contends = |other: &&Entity| {
            other.id != id
                && !self.incomplete.contains(&other.id)
                && other.table == entity.table
                && other.literal_bytes() >= entity.literal_bytes()
                && entity.key.templates().zip(other.key.templates()).all(|(own, its)| may_overlap(own, its))
        };
        let rivals: Vec<&Entity> = self.schema.entities.iter().filter(contends).collect();
        let ties = || rivals.iter().filter(|rival| rival.literal_bytes() == entity.literal_bytes());
        let checked = ties().filter(|rival| rival.id.0 < id.0).try_for_each(|rival| check_tie(entity, rival));
        let yields = ties().any(|rival| {
            !markers_exclude(entity, rival) && !rival.marker.iter().all(|marker| entity.marker.contains(marker))
        });
        let rivals = rivals.iter().map(|rival| rival.id).collect();
        let entity = &mut self.schema.entities[id.0];
        (entity.rivals, entity.yields_to_a_marker) = (rivals, yields);
        checked
    }
}

/// False only where no key can match both.
fn may_overlap(a: &Template, b: &Template) -> bool {
    match (a.slots.last(), b.slots.last()) {
        (None, _) => b.matches(&Value::S(a.prefix.clone())).is_some(),
        (_, None) => may_overlap(b, a),
        (Some(a_last), Some(b_last)) => {
            (a.prefix.starts_with(b.prefix.as_str()) || b.prefix.starts_with(a.prefix.as_str()))
                && (a_last.suffix.ends_with(b_last.suffix.as_str()) || b_last.suffix.ends_with(a_last.suffix.as_str()))
        }
    }
}

fn markers_exclude(a: &Entity, b: &Entity) -> bool {
    a.marker.iter().any(|(attribute, value)| b.marker.iter().any(|other| other.0 == attribute && other.1 != *value))
}

fn check_tie(entity: &Entity, rival: &Entity) -> Checked<()> {
    let (name, other) = (&entity.name, &rival.name);
    ensure!(
        tenant_position(entity) == tenant_position(rival),
        "`{name}` and `{other}` can have the same key, and place the tenant differently",
        "give their keys different literal text at the start, or place the tenant alike",
        near "key",
    );
    let same_shape = |(a, b): (&Template, &Template)| {
        a.prefix == b.prefix && a.slots.iter().map(|slot| &slot.suffix).eq(b.slots.iter().map(|slot| &slot.suffix))
    };
    ensure!(
        !entity.key.templates().zip(rival.key.templates()).all(same_shape) || markers_exclude(entity, rival) || entity.marker.len() != rival.marker.len(),
        "nothing tells the items of `{name}` from those of `{other}`",
        "give their keys different literal text, or each a `marker` with its own value",
        near "key",
    );
    Ok(())
}

/// The literal text before the tenant in the partition key, or else the attribute that holds it.
fn tenant_position(entity: &Entity) -> Option<Result<Vec<&str>, &str>> {
    let Tenancy::Owned(field) = entity.tenancy else { return None };
    let in_key = entity.key.partition.first().and_then(|template| {
        let at = template.slots.iter().position(|slot| slot.field == Some(field))?;
        Some(
            [template.prefix.as_str()]
                .into_iter()
                .chain(template.slots[..at].iter().map(|slot| slot.suffix.as_str()))
                .collect(),
        )
    });
    Some(in_key.ok_or(&entity.fields[field].attribute))
}
