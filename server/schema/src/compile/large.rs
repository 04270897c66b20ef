//! Fields whose values can be large. The table holds them packed, so nothing that the store evaluates can use them.

use leadkey_store::limits;

use super::expressions::Namespace;
use super::{Compiler, ensure};
use crate::expr::Expr;
use crate::problem::{Checked, Issue};
use crate::types::{Field, Large, Proto, Role};
use crate::{Entity, Key, options};

const DEFAULT_MAX_BYTES: usize = 4 << 20;
const ENTITY_MB: usize = Large::ENTITY_BYTES >> 20;

pub(super) fn large(declared: &options::Large) -> Checked<Large> {
    let max_bytes = size(&declared.max_size)?.unwrap_or(DEFAULT_MAX_BYTES);
    let offload_above = size(&declared.offload_above)?;
    ensure!((1..=Large::ENTITY_BYTES).contains(&max_bytes), "`max_size` is out of range", "give 1B to {ENTITY_MB}MB");
    ensure!(
        offload_above.is_none_or(|bytes| bytes < limits::ITEM_BYTES.min(max_bytes)),
        "`offload_above` is so high that no value that can be stored would be offloaded",
        "keep it below `max_size`, and below the 400KB of an item",
    );
    Ok(Large { max_bytes, compress: declared.compress, offload_above })
}

fn size(text: &str) -> Checked<Option<usize>> {
    let parsed = [("MB", 1 << 20), ("KB", 1 << 10), ("B", 1)]
        .into_iter()
        .find_map(|(unit, bytes)| text.strip_suffix(unit)?.parse::<usize>().ok()?.checked_mul(bytes));
    ensure!(
        text.is_empty() || parsed.is_some(),
        "`{text}` is not a size",
        "write it like \"512B\", \"64KB\" or \"20MB\""
    );
    Ok(parsed)
}

pub(super) fn check_large_field(field: &Field, in_entity: bool) -> Checked<()> {
    let name = &field.name;
    if field.large.is_none() {
        return Ok(());
    }
    ensure!(
        in_entity,
        "`{name}` is `large`, but its message is not an entity",
        "put the option on the entity's own field"
    );
    ensure!(
        field.scalar().is_some_and(|scalar| matches!(scalar.proto, Proto::String | Proto::Bytes) && !scalar.wrapped),
        "`{name}` cannot be `large`",
        "a large field is one string or bytes: serialize anything else into one",
    );
    ensure!(
        field.role == Role::Unspecified && !field.key_only,
        "`{name}` is `large`, so has no `role` and is not `key_only`",
        "remove one of them",
    );
    Ok(())
}

impl Compiler {
    pub(super) fn check_large_fields(&self, entity: &Entity) -> Checked<()> {
        let table = self.schema.table_of(entity);
        for (at, field) in entity.fields.iter().enumerate() {
            let (name, near) = (&field.name, &format!("{} =", field.name));
            let mut nested = self.schema.messages.fields_inside(&field.ty).into_iter();
            ensure!(!nested.any(|field| field.large.is_some()), "`{name}` stores an entity that has `large` fields", "nested, they would not be packed: use a plain message", near near);
            let holds_it =
                |key: &Key| key.fields.contains(&at) || key.shards.as_ref().is_some_and(|shards| shards.by == Some(at));
            let is_key = entity.indexes.iter().chain([&entity.key]).any(holds_it)
                || table.indexes.iter().any(|index| index.key.has(&field.attribute))
                || table
                    .indexes
                    .iter()
                    .flat_map(|index| &index.vector)
                    .flat_map(|it| &it.filters)
                    .any(|it| it.name == field.attribute);
            ensure!(field.large.is_none() || !is_key, "`{name}` is `large`, so cannot be in a key", "key the item by a short field, such as a digest of the value", near near);
            ensure!(field.large.is_none() || !entity.unique.contains(&at), "`{name}` is `large`, so cannot be unique", "keep a digest of the value unique", near "unique");
        }
        let (name, total) = (&entity.name, entity.large_fields().map(|(_, _, large)| large.max_bytes).sum::<usize>());
        ensure!(
            total <= Large::ENTITY_BYTES,
            "the large fields of `{name}` could hold more than {ENTITY_MB}MB together",
            "lower a `max_size`, or move a field to an entity of its own",
        );
        Ok(())
    }
}

impl Namespace<'_> {
    /// Refuses a reference to a large field's stored value.
    pub fn check_not_large(&self, reference: &Expr) -> Checked<()> {
        let field = match reference {
            Expr::Field(place) => self.item.and_then(|fields| fields.get(place.field)),
            Expr::Step(at, place) => self.schema[self.steps[*at].entity].fields.get(place.field),
            _ => None,
        };
        match field.filter(|field| field.large.is_some()) {
            None => Ok(()),
            Some(Field { name, .. }) => Err(Issue::new(
                format!("`{name}` is `large`, so an expression cannot use its value"),
                "it can be set, removed, copied to another large field, and tested with `attribute_exists`",
            )),
        }
    }
}
