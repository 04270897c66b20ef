//! Changes to fields: the request's values, and what the gateway fills.

use std::borrow::Cow;

use leadkey_error::{Error, Result};
use leadkey_schema::codec::{Overlay, Unpopulated};
use leadkey_schema::expr::Bindings;
use leadkey_schema::types::{Field, Proto, Role, ScopeSet, Type};
use leadkey_schema::{Binding, Verb};
use leadkey_store::Value;
use leadkey_store::limits::NESTING;

use super::draft::{Base, Draft, Planning};
use super::instance::Instance;
use super::packing::Packings;
use crate::context::Context;
use crate::handle::Address;

const MAX_MASK_PATHS: usize = 256;

pub(super) struct Editor<'e, 'a> {
    pub context: &'e Context,
    pub instance: &'e Instance<'a>,
    pub bindings: &'e Bindings<'e>,
    pub address: &'e Address,
    pub packings: &'e Packings,
    pub draft: &'e mut Draft<'a>,
}

/// Which of the request's values a write takes.
pub(super) enum Mask<'a> {
    Populated,
    All,
    /// Each a value, and the path on inside it.
    Paths(Vec<(&'a Binding, Vec<&'a str>)>),
}

impl<'a> Mask<'a> {
    pub fn of(context: &'a Context, instance: &Instance<'a>) -> Result<Self> {
        let Instance { step, entity, .. } = instance;
        let listed = match context.permit.given(step.update_mask.as_ref()) {
            Some(Value::M(mask)) => mask.get("paths"),
            _ => None,
        };
        let Some(Value::L(paths)) = listed else {
            return Ok(if step.verb == Verb::Put { Self::All } else { Self::Populated });
        };
        let refusal = |problem: &dyn std::fmt::Display| Error::bad_request("update_mask", problem);
        match &paths[..] {
            [only] if only.as_text() == Some("*") => return Ok(Self::All),
            _ if paths.len() > MAX_MASK_PATHS => {
                return Err(refusal(&format_args!("has more than {MAX_MASK_PATHS} paths")));
            }
            _ => {}
        }
        let mut masked = Vec::new();
        for path in paths.iter().filter_map(Value::as_text) {
            let mut names = path.splitn(NESTING, '.');
            let top = names.next().unwrap_or_default();
            let field = entity.fields.iter().position(|field| field.name == top && field.number != 0);
            let field = field
                .ok_or_else(|| refusal(&format_args!("names `{top:.100}`, which is not a field of {}", entity.name)))?;
            match step.values.iter().find(|binding| binding.field == field) {
                Some(binding) => masked.push((binding, names.collect())),
                // A mask made from a whole message names its key and what the gateway fills, which change nothing.
                None if entity.key.fields.contains(&field)
                    || !matches!(entity.fields[field].role, Role::None | Role::ExpireTime) => {}
                None => {
                    return Err(refusal(&format_args!(
                        "names `{top}`, which this method does not take from the request"
                    )));
                }
            }
        }
        Ok(Self::Paths(masked))
    }
}

impl Editor<'_, '_> {
    pub fn edit(&mut self, mask: &Mask<'_>) -> Planning<()> {
        let step = self.instance.step;
        if self.draft.is_new() {
            self.fill_new()?;
        }
        match mask {
            Mask::Paths(paths) => {
                paths.iter().try_for_each(|(binding, path)| self.take(binding, Some(path), Unpopulated::Clear))?
            }
            Mask::All => step.values.iter().try_for_each(|binding| self.take(binding, None, Unpopulated::Clear))?,
            Mask::Populated => {
                step.values.iter().try_for_each(|binding| self.take(binding, None, Unpopulated::Keep))?
            }
        }
        // A new item's `apply` reads what was generated for it, and a create's also the values that it was given.
        if self.draft.is_new() && !step.apply.is_empty() {
            let is_read = |field: &&Field| {
                step.verb == Verb::Create || matches!(field.role, Role::GeneratedId | Role::CreateTime)
            };
            for field in self.instance.entity.fields.iter().filter(is_read) {
                let given = self.draft.after.get(&field.attribute);
                if let Some(given) = given.filter(|given| Some(*given) != field.stored_default().as_ref()) {
                    self.draft.before.insert(field.attribute.clone(), given.clone());
                }
            }
        }
        step.apply.iter().try_for_each(|clause| self.apply(clause))?;
        if let Some(field) = self.instance.entity.etag {
            self.draft.assign(field, Some(Value::S(self.instance.etag.clone())));
        }
        Ok(())
    }

    pub fn overlay(&self, scopes: ScopeSet) -> Overlay<'_> {
        Overlay::new(self.context.schema(), scopes)
    }

    fn fill_new(&mut self) -> Planning<()> {
        for (at, field) in self.instance.entity.fields.iter().enumerate() {
            let value = match field.role {
                _ if self.draft.after.get(&field.attribute).is_some() => continue,
                Role::GeneratedId => Some(Value::S(self.instance.id.clone())),
                Role::CreateTime => field.ty.store(Value::N(self.context.permit.now))?,
                _ => field.stored_default(),
            };
            self.draft.assign(at, value);
        }
        Ok(())
    }

    /// Takes one value from the request: the whole field, or the `path` in it that a mask names.
    fn take(&mut self, binding: &Binding, path: Option<&[&str]>, unpopulated: Unpopulated) -> Planning<()> {
        let (at, field) = (binding.field, &self.instance.entity.fields[binding.field]);
        let given = match binding.given(field, self.bindings)? {
            Some(plain) if field.large.is_some() => Some(Cow::Owned(self.packed_given(at, &plain)?)),
            given => given,
        };
        let (given, is_whole) = (given.as_deref(), path.is_none_or(<[_]>::is_empty));
        if given.is_none() && (unpopulated == Unpopulated::Keep || self.draft.is_new()) && is_whole {
            return Ok(());
        }
        if self.draft.is_new() && is_whole {
            let value = self.overlay(self.context.permit.scopes).fresh(field, given)?;
            return self.set(at, value, given.is_some(), self.context.permit.scopes);
        }
        match self.draft.base {
            // Any other value might be stored in another spelling, which writing it back must not change.
            Base::Unread if is_whole && given.is_some() && field.is_unguarded() && field.ty.has_one_spelling() => {
                return self.set(at, given.cloned(), true, self.context.permit.scopes);
            }
            // A single value is written whole, so nothing that a rival writer does to it can be half kept.
            Base::Stored(_) if field.scalar().is_some() && field.is_unguarded() => {}
            _ => self.draft.know_before(at)?,
        }
        let (overlay, stored) = (self.overlay(self.context.permit.scopes), self.draft.after.get(&field.attribute));
        let value = match path {
            Some(path) => {
                let original = Some(&self.draft.before).filter(|_| !self.draft.is_new());
                overlay.named_path(field, path, given, stored, original)?
            }
            None => overlay.field(field, given, stored, unpopulated)?,
        };
        self.set(at, value, given.is_some(), self.context.permit.scopes)
    }

    /// Assigns a field, and clears the other members of its oneof. A value that is not given is one that it keeps.
    pub fn set(&mut self, at: usize, mut value: Option<Value>, is_given: bool, scopes: ScopeSet) -> Planning<()> {
        let fields = &self.instance.entity.fields;
        let held = self.draft.after.get(&fields[at].attribute);
        value.take_if(|value| is_unset(value, &fields[at].ty, fields[at].presence) && Some(&*value) != held);
        if value.as_ref().is_some_and(|value| value.depth() > NESTING) {
            let problem = format!("is nested more than {NESTING} levels deep");
            return Err(Error::bad_request(&fields[at].name, problem).into());
        }
        let displaces = value.is_some()
            && (value.as_ref() != held || (is_given && fields[at].has_rival_in(fields, &self.draft.after)));
        // The other members are left alone only for as long as this one is the one that is set.
        if value.is_some() && !displaces && fields[at].rivals(fields).next().is_some() {
            self.draft.know_before(at)?;
        }
        for (other, _) in fields[at].rivals(fields).filter(|_| displaces) {
            self.draft.know_before(other)?;
            if let Some(held) = self.draft.after.get(&fields[other].attribute).filter(|_| !self.draft.is_new()) {
                self.overlay(scopes).check_displaceable(&fields[other], held)?;
            }
            self.draft.assign(other, None);
        }
        self.draft.assign(at, value);
        Ok(())
    }
}

/// Empty text, lists and maps, and an enum's zero, are not stored unless their field tells them from none.
pub(super) fn is_unset(value: &Value, ty: &Type, has_presence: bool) -> bool {
    !has_presence && (value.length() == Some(0) || (is_enum(ty) && ty.load(value).is_ok_and(|it| *it == ty.default())))
}

pub(super) fn is_enum(ty: &Type) -> bool {
    ty.scalar().is_some_and(|scalar| matches!(scalar.proto, Proto::Enum(_)))
}
