//! Which entities of a table could claim each other's keys.

use leadkey_store::Value;

use super::{Compiler, ensure};
use crate::problem::Checked;
use crate::template::Template;
use crate::{Entity, EntityId, Key, Tenancy};

impl Compiler {
    pub(super) fn find_rivals(&mut self, id: EntityId) -> Checked<()> {
        let entity = &self.schema[id];
        let (mut rivals, mut checked, mut yields) = (Vec::new(), Ok(()), false);
        let is_neighbour =
            |other: &&Entity| other.id != id && !self.incomplete.contains(&other.id) && other.table == entity.table;
        for rival in self.schema.entities.iter().filter(is_neighbour) {
            for (own, its) in entity.key.forms().flat_map(|own| rival.key.forms().map(move |its| (own, its))) {
                if its.literal_bytes() < own.literal_bytes() || !keys_may_overlap(own, its) {
                    continue;
                }
                rivals.push(rival.id);
                if its.literal_bytes() == own.literal_bytes() {
                    if rival.id.0 < id.0 {
                        checked = checked.and_then(|()| check_tie((entity, own), (rival, its)));
                    }
                    yields |= !markers_exclude(entity, rival)
                        && !rival.marker.iter().all(|marker| entity.marker.contains(marker));
                }
            }
        }
        rivals.dedup();
        let entity = &mut self.schema.entities[id.0];
        (entity.rivals, entity.yields_to_a_marker) = (rivals, yields);
        checked
    }
}

/// False only where no key can match both.
pub(super) fn keys_may_overlap(a: &Key, b: &Key) -> bool {
    a.templates().zip(b.templates()).all(|(a, b)| may_overlap(a, b))
}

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

fn check_tie((entity, own): (&Entity, &Key), (rival, its): (&Entity, &Key)) -> Checked<()> {
    let (name, other) = (&entity.name, &rival.name);
    ensure!(
        tenant_position(entity, own) == tenant_position(rival, its),
        "`{name}` and `{other}` can have the same key, and place the tenant differently",
        "give their keys different literal text at the start, or place the tenant alike",
        near "key",
    );
    let same_shape = |(a, b): (&Template, &Template)| {
        a.prefix == b.prefix && a.slots.iter().map(|slot| &slot.suffix).eq(b.slots.iter().map(|slot| &slot.suffix))
    };
    ensure!(
        !own.templates().zip(its.templates()).all(same_shape) || markers_exclude(entity, rival) || entity.marker.len() != rival.marker.len(),
        "nothing tells the items of `{name}` from those of `{other}`",
        "give their keys different literal text, or each a `marker` with its own value",
        near "key",
    );
    Ok(())
}

/// The literal text before the tenant in the partition key, or else the attribute that holds it.
fn tenant_position<'a>(entity: &'a Entity, key: &'a Key) -> Option<Result<Vec<&'a str>, &'a str>> {
    let Tenancy::Owned(field) = entity.tenancy else { return None };
    let in_key = key.partition.first().and_then(|template| {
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
