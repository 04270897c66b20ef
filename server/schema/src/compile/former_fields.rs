//! `formerly` on a field.

use prost_reflect::FieldDescriptor;

use super::messages::Purpose;
use super::{Compiler, ensure};
use crate::options::{self, Encoding};
use crate::problem::{Checked, refuse};
use crate::types::{Field, Role, Storage, Type};
use crate::{Entity, Former, Key, Phase};

impl Compiler {
    pub(super) fn former_field(
        &mut self,
        descriptor: &FieldDescriptor,
        declared: &options::Field,
        field: &Field,
        in_entity: bool,
    ) -> Checked<Option<Box<Former<Field>>>> {
        let Some(former) = &declared.formerly else { return Ok(None) };
        let name = &field.name;
        ensure!(
            in_entity,
            "`{name}` has `formerly`, but its message is not an entity",
            "it works on an entity's own fields"
        );
        ensure!(
            !field.key_only && field.large.is_none(),
            "`{name}` is `key_only` or `large`, so takes no `formerly`",
            "add a field in the new form, and copy the values to it",
        );
        ensure!(
            !matches!(field.role, Role::Tenant | Role::Shard | Role::Etag | Role::ExpireTime | Role::DeleteTime),
            "`{name}` has a role that takes no `formerly`",
            "a tenant, a shard, an etag, an expiry and a delete time keep their attribute and form",
        );
        let mut form = field.clone();
        if !former.attribute.is_empty() {
            form.attribute = former.attribute.as_str().into();
        }
        let gives_type = former.encoding.is_some() || !former.time_format.is_empty() || former.single;
        if gives_type || former.attribute.is_empty() {
            let (encoding, time_format) = (former.encoding.unwrap_or_default(), former.time_format.clone());
            let options = options::Field { encoding, time_format, ..Default::default() };
            form.as_json = options.encoding() == Encoding::Json;
            form.ty = match (self.type_of(descriptor, &options, Purpose::Stored)?, former.single) {
                (ty, false) => ty,
                (Type::List(element), true) if !form.as_json || element.scalar().is_none() => *element,
                _ => {
                    return refuse(
                        format!("`{name}` cannot have been `single` in this form"),
                        "`single` is for a repeated field, with the encoding that its one value had",
                    );
                }
            };
        }
        if form.attribute == field.attribute {
            ensure!(
                !form.has_type_of(field),
                "the `formerly` of `{name}` is the form that it has now",
                "give the earlier `attribute`, `encoding` or `time_format`, or `single: true`",
            );
            let differ = match (form.as_json, field.as_json) {
                (false, false) => can_be_told_apart(&form.ty, &field.ty),
                _ => form.stored_kind().zip(field.stored_kind()).is_some_and(|(a, b)| a != b),
            };
            ensure!(
                differ,
                "a stored `{name}` would not show which of its two forms it has",
                "give it a new `attribute` too, and name the earlier one in `formerly`",
            );
        }
        Ok(Some(Box::new(Former { form, phase: Phase::default() })))
    }

    pub(super) fn check_former_field(&self, entity: &Entity, at: usize) -> Checked<()> {
        let (field, table) = (&entity.fields[at], self.schema.table_of(entity));
        let Some(former) = field.former() else { return Ok(()) };
        let (name, attribute, near) = (&field.name, &former.attribute, &format!("{} =", field.name));
        ensure!(!entity.key.fields.contains(&at), "`{name}` is in the table key, so takes no `formerly`", "a key's fields keep their attribute and form", near near);
        let is_indexed = |attribute| {
            table.key.has(attribute)
                || table.indexes.iter().any(|index| {
                    index.typed_attributes().any(|key| key.name == attribute)
                        || index.vector.as_ref().is_some_and(|vector| vector.attribute == attribute)
                })
        };
        ensure!(
            !field.attributes().any(|it| is_indexed(it.as_str())),
            "`{name}` is or was stored in an attribute that an index reads, so takes no `formerly`",
            "add a field and an index in the new form",
            near near,
        );
        let mut others = entity.fields.iter().filter(|other| other.name != name).flat_map(Field::attributes);
        let is_taken = others.any(|other| other == attribute)
            || entity.marker.iter().any(|(marker, _)| marker == attribute)
            || table.ttl_attribute.as_ref() == Some(attribute);
        ensure!(!is_taken, "`{name}` was stored in `{attribute}`, which now holds something else", "reuse an attribute only after its `formerly` is gone", near near);
        ensure!(
            former.ty == field.ty || entity.indexes.iter().flat_map(Key::forms).all(|key| !key.fields.contains(&at)),
            "`{name}` is in an index key, which another encoding would change",
            "`formerly` can give only its `attribute`",
            near near,
        );
        let keeps_values = former.scalar().zip(field.scalar()).is_some_and(|(former, present)| {
            former == present || (former.proto == present.proto && !former.rounds() && !present.rounds())
        });
        ensure!(
            !entity.unique.contains(&at) || (*attribute == field.attribute && keeps_values),
            "`{name}` is unique, and its markers would be lost with its attribute or its exact values",
            "take it out of `unique` until its `formerly` is gone",
            near near,
        );
        Ok(())
    }
}

/// Whether no stored value means one thing as `a` and another as `b`.
fn can_be_told_apart(a: &Type, b: &Type) -> bool {
    match (a, b) {
        _ if a.kind() != b.kind() => a.kind().is_some() && b.kind().is_some(),
        (Type::List(a), Type::List(b)) | (Type::Map(_, a), Type::Map(_, b)) => can_be_told_apart(a, b),
        (Type::Scalar(a), Type::Scalar(b)) | (Type::Set(a), Type::Set(b)) => {
            let (Storage::Formatted(a_format), Storage::Formatted(b_format)) = (&a.storage, &b.storage) else {
                return false;
            };
            let mut texts = a_format.examples().chain(b_format.examples()).map(leadkey_store::Value::S);
            texts.all(|text| a.load(&text).ok().zip(b.load(&text).ok()).is_none_or(|(a, b)| a == b))
        }
        _ => false,
    }
}
