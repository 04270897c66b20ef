//! The fields of an entity and of the messages inside it: where they are stored, and who may read and set them.

use std::collections::HashSet;

use leadkey_schema::types::{Field, Json, MessageId, Role, ScopeSet, Type};
use leadkey_schema::{Entity, Method, Part, Restraint, Verb};
use leadkey_store::limits;
use prost_reflect::MessageDescriptor;

use super::forms::{Match, is_same_form, of_field};
use super::{At, BEHAVIOUR, BREAKS, Comparison, EXPOSES, ORPHANS, keys, stored, successor};
use crate::listed;
use crate::site::Site;

/// What the old methods did with a top-level field, and so with all that is inside it.
struct Use<'a> {
    returned_by: Vec<&'a Method>,
    set_by: Vec<&'a Method>,
    is_changed: bool,
    /// Whether callers can name it in an `update_mask`.
    is_masked: bool,
}

/// A field before and after, and the message that now declares it.
struct Pair<'a> {
    was: &'a Field,
    is: &'a Field,
    message: &'a MessageDescriptor,
}

impl Pair<'_> {
    fn at(&self) -> At {
        At::New(
            self.message.get_field(self.is.number).map_or_else(|| Site::message(self.message), |it| Site::field(&it)),
        )
    }

    fn name(&self) -> String {
        format!("`{}` of `{}`", self.is.name, self.message.name())
    }
}

impl<'a> Comparison<'a> {
    pub(super) fn entity_fields(&mut self, was: &Entity, is: &Entity) {
        for (at, old) in was.fields.iter().enumerate() {
            let Some(now) = successor(&was.fields, &is.fields, at) else {
                self.removed(at, was, is);
                continue;
            };
            let pair = Pair { was: old, is: &is.fields[now], message: &is.descriptor };
            // The table key stands in for an attribute that is missing.
            let keeps =
                |key: &leadkey_schema::Key| key.slots().any(|slot| slot.field == Some(now) && slot.reads_back());
            let is_in_a_key =
                keeps(&is.key) || pair.is.role == Role::Shard || (pair.is.key_only && keys::still_holds(was, is, at));
            // Gaining or losing tenants is reported for the entity.
            if was.tenant().is_some() == is.tenant().is_some() || ![old.role, pair.is.role].contains(&Role::Tenant) {
                self.role(at, &pair);
            }
            let (used, matched) = (self.use_of(was, at), Match::new(of_field(old), of_field(pair.is), is_same_form));
            self.moves((was, Part::Field(at)), (is, Part::Field(now)), &matched);
            let reader = |form: Option<usize>| form.and_then(|form| of_field(pair.is).nth(form)).unwrap_or(pair.is);
            let compare = |this: &mut Self, was: &Field, is: &Field| {
                this.field(&Pair { was, is, ..pair }, is_in_a_key, &used, &mut HashSet::new());
            };
            match &old.formerly {
                Some(former) if matched.is_behind() => {
                    self.restrained_by(Restraint::Former(Part::Field(at)), |this| compare(this, old, pair.is));
                    compare(self, &former.form, reader(matched.former.flatten()));
                }
                _ => compare(self, old, reader(matched.present)),
            }
        }
        self.adopted(&was.fields, &is.fields, &is.descriptor);
    }

    fn use_of(&self, entity: &Entity, field: usize) -> Use<'a> {
        let methods = || self.old_methods[entity.id.0].iter().copied();
        let verbs = |method: &'a Method| {
            let takes_it = |step: &&leadkey_schema::Step| {
                step.entity == entity.id && step.values.iter().any(|it| it.field == field)
            };
            Vec::from_iter(method.operation.steps().iter().filter(takes_it).map(|step| step.verb))
        };
        Use {
            returned_by: methods()
                .filter(|it| it.response.outputs.iter().any(|output| output.entity == entity.id))
                .collect(),
            set_by: methods().filter(|method| !verbs(method).is_empty()).collect(),
            is_masked: methods()
                .flat_map(|it| it.operation.steps())
                .any(|it| it.entity == entity.id && matches!(it.mask, leadkey_schema::Mask::Given(_))),
            is_changed: methods().flat_map(verbs).any(|verb| verb != Verb::Create),
        }
    }

    /// Callers' loss of a field is found on the wire. Its values stay in the items, and can be read again.
    fn removed(&mut self, at: usize, was: &Entity, is: &Entity) {
        let field = &was.fields[at];
        let is_kept = is.fields.iter().any(|other| (other.role, &other.attribute) == (field.role, &field.attribute));
        if !is_kept && let Some(what) = hidden_by(field.role) {
            let message = format!("without `{}`, the {what} items of `{}` come back", field.name, was.name);
            self.restrained_by(Restraint::Role(at), |this| {
                this.report(EXPOSES, At::New(Site::message(&is.descriptor)), message, "keep the field and its role");
            });
        }
    }

    fn role(&mut self, at: usize, pair: &Pair<'_>) {
        let (name, was, is) = (pair.name(), pair.was.role, pair.is.role);
        // What methods take, check and require follows from the roles, and is compared with the methods.
        let (kind, effect) = match (hidden_by(was), hidden_by(is)) {
            _ if was == is => return,
            (Some(what), _) => (EXPOSES, format!("{what} items come back")),
            (_, Some(what)) => (ORPHANS, format!("stored items that have a value for it count as {what}")),
            _ if is == Role::Tenant || was == Role::Tenant => {
                (ORPHANS, "stored items get another owner, or none".into())
            }
            _ if was != Role::Unspecified => (BREAKS, "Leadkey no longer fills it as callers expect".into()),
            _ if is == Role::GeneratedId => return,
            _ => (BREAKS, "Leadkey overwrites what callers set".into()),
        };
        let report = |this: &mut Self| {
            let message = format!("{name} has changed its role, so {effect}");
            this.report(kind, pair.at(), message, "keep the role, and add a field for the new one");
        };
        if kind == EXPOSES { self.restrained_by(Restraint::Role(at), report) } else { report(self) }
    }

    fn field(
        &mut self,
        pair: &Pair<'_>,
        is_in_a_key: bool,
        used: &Use<'_>,
        seen: &mut HashSet<(MessageId, MessageId)>,
    ) {
        let (Pair { was, is, .. }, name) = (pair, pair.name());
        if was.key_only && is.key_only && !is_in_a_key {
            let message = format!("{name} is kept only in a key that has changed, so its stored values cannot be read");
            self.report(
                ORPHANS,
                pair.at(),
                message,
                "keep that key; a backfill cannot make a new one without the value",
            );
        } else if was.attribute != is.attribute && !is_in_a_key {
            let place = |field: &Field| if field.key_only { "a key".into() } else { format!("`{}`", field.attribute) };
            let hint = if was.key_only {
                "keep it `key_only`".into()
            } else {
                format!("give it `attribute: \"{0}\"`, or `formerly: {{ attribute: \"{0}\" }}`", was.attribute)
            };
            self.report(
                ORPHANS,
                pair.at(),
                format!("{name} is stored in {}, and is now read from {}", place(was), place(is)),
                hint,
            );
        } else if !is.key_only && was.attribute == is.attribute {
            self.value(pair);
        }
        if was.name != is.name && was.number != 0 && used.is_masked {
            let message = format!("{name} was `{}`, and an `update_mask` with that name is now refused", was.name);
            self.report(BREAKS, pair.at(), message, "a mask holds field names: keep the name");
        }
        if was.presence && !is.presence && is.ty == was.ty && !used.returned_by.is_empty() {
            let message = format!("{name} is no longer `optional`, so callers take a zero or empty one for none");
            self.report(BREAKS, pair.at(), message, "keep it `optional`");
        }
        self.guards(pair, used);
        let (old, new) = (self.old.schema, self.new.schema);
        let Some((old_id, id)) = was.ty.message().zip(is.ty.message()).filter(|ids| seen.insert(*ids)) else { return };
        let Some(message) = pair.message.get_field(is.number).and_then(|field| element(&field)) else { return };
        let (old_fields, fields) = (&old.messages[old_id].fields, &new.messages[id].fields);
        for (at, was) in old_fields.iter().enumerate() {
            if let Some(now) = successor(old_fields, fields, at) {
                self.field(&Pair { was, is: &fields[now], message: &message }, false, used, seen);
            }
        }
        self.adopted(old_fields, fields, &message);
    }

    fn value(&mut self, pair: &Pair<'_>) {
        match (pair.was.large, pair.is.large) {
            (Some(was), None) if was.compress || was.offload_above.is_some() => {
                let message = format!(
                    "{} is no longer `large`, so its compressed and offloaded values cannot be read",
                    pair.name()
                );
                self.report(
                    ORPHANS,
                    pair.at(),
                    message,
                    "keep `large`; without `compress` and `offload_above`, new values are stored as they are",
                );
            }
            (was, Some(is)) if is.max_bytes < was.map_or(limits::ITEM_BYTES, |was| was.max_bytes) => {
                let message =
                    format!("{} has a lower `max_size`, so larger values can be neither read nor written", pair.name());
                let at = self
                    .subject
                    .entity
                    .and_then(|id| self.old.schema[id].fields.iter().position(|it| it.name == pair.was.name));
                self.restrained_by(Restraint::Size(at.unwrap_or_default(), is.max_bytes), |this| {
                    this.report(ORPHANS, pair.at(), message, "keep the size");
                });
            }
            (Some(was), Some(is)) if was.offload_above.is_some() && is.offload_above.is_none() => {
                let message =
                    format!("{} is no longer offloaded, so a value that does not fit an item is refused", pair.name());
                self.report(BREAKS, pair.at(), message, "keep `offload_above`");
            }
            (Some(was), Some(is)) if is.offload_above.is_some() && was.offload_above.is_none() => {
                let message = format!("{} is now offloaded, which direct readers cannot follow", pair.name());
                self.report(
                    BEHAVIOUR,
                    pair.at(),
                    message,
                    "on DynamoDB, set `large.bucket` and apply `leadkey table iam` first",
                );
            }
            _ => {}
        }
        let (was, is) = (pair.was, pair.is);
        let is_respelt = !is.is_verbatim && stored::is_respelt(&was.ty, &is.ty);
        let for_new_items = [
            (
                is_respelt || was.as_json != is.as_json,
                "`encoding`",
                "check that the table's other readers take both forms",
            ),
            (
                was.empty != is.empty && was.when_new() != is.when_new(),
                "`empty`",
                "check that the table's other readers take it",
            ),
            (was.id_format != is.id_format, "`id_format`", "new ids will not sort after the old ones"),
        ];
        for (_, option, hint) in for_new_items.into_iter().filter(|(has_changed, ..)| *has_changed) {
            self.report(
                BEHAVIOUR,
                pair.at(),
                format!("{} has another {option}, which applies to new values", pair.name()),
                hint,
            );
        }
        if was.as_json != is.as_json && is.ty == Type::Json(Json::Value) {
            let message =
                format!("{} can hold any text, so adding or removing JSON changes what stored text means", pair.name());
            self.report(ORPHANS, pair.at(), message, "add a field with another attribute");
        }
        if let Some(change) = stored::change(&was.ty, &is.ty).filter(|_| !is_respelt) {
            let report = |this: &mut Self| {
                let hint =
                    "keep the stored form, with `encoding`, `time_format` or `stored_as`; or give it as `formerly`";
                this.report(ORPHANS, pair.at(), format!("{} {change}", pair.name()), hint);
            };
            // In the same form, only the values beyond the narrower type cannot be read.
            let reader = self.subject.entity.and_then(|entity| self.successors[entity.0]);
            match reader.filter(|_| is_same_form(was, is)) {
                Some(reader) => self.restrained_by(Restraint::Values(reader), report),
                None => report(self),
            }
        }
    }

    /// A field that takes over another's attribute meets that one's values.
    fn adopted(&mut self, old: &[Field], new: &[Field], message: &MessageDescriptor) {
        for (now, is) in new.iter().enumerate().filter(|(_, is)| !is.key_only) {
            let at = old
                .iter()
                .position(|was| was.attribute == is.attribute)
                .filter(|at| successor(old, new, *at) != Some(now));
            if let Some(pair) = at.map(|at| Pair { was: &old[at], is, message }) {
                self.value(&pair);
                self.unguarded(&pair);
            }
        }
    }

    fn guards(&mut self, pair: &Pair<'_>, used: &Use<'_>) {
        let (Pair { was, is, .. }, name, old, new) = (pair, pair.name(), self.old, self.new);
        let added = |before: ScopeSet, now: ScopeSet, methods: &[&Method]| {
            let is_new = |scope: &&leadkey_store::Text| {
                old.scopes(before).all(|held| held != *scope)
                    && methods.iter().any(|method| !method.access.scopes.contains(scope))
            };
            Some(listed(new.scopes(now).filter(is_new))).filter(|scopes| !scopes.is_empty())
        };
        let hint = "issue the scope to its callers first";
        if let Some(scopes) = added(was.read_scopes, is.read_scopes, &used.returned_by) {
            self.report(BREAKS, pair.at(), format!("{name} is now hidden from callers without {scopes}"), hint);
        }
        if let Some(scopes) = added(was.write_scopes, is.write_scopes, &used.set_by) {
            self.report(BREAKS, pair.at(), format!("callers without {scopes} can no longer set {name}"), hint);
        }
        if is.immutable && !was.immutable && used.is_changed {
            self.report(
                BREAKS,
                pair.at(),
                format!("{name} is now immutable, so calls that change it are refused"),
                "leave it mutable while callers change it",
            );
        }
        self.unguarded(pair);
    }

    fn unguarded(&mut self, pair: &Pair<'_>) {
        let (old, new) = (self.old, self.new);
        let (was, is) = (pair.was, pair.is);
        for (kind, verb, before, now) in
            [(EXPOSES, "read", was.read_scopes, is.read_scopes), (BEHAVIOUR, "set", was.write_scopes, is.write_scopes)]
        {
            let dropped = listed(old.scopes(before).filter(|scope| new.scopes(now).all(|kept| kept != *scope)));
            if !dropped.is_empty() {
                let message = format!("callers no longer need {dropped} to {verb} {}", pair.name());
                // The other way round it is a new scope, which holds from the end of the rollout.
                let is_passing = self.relation == super::Relation::Versions;
                self.report(kind, pair.at(), message, "make sure that this is meant").is_bearable = is_passing;
            }
        }
    }
}

/// The items that a field of this role makes absent.
fn hidden_by(role: Role) -> Option<&'static str> {
    match role {
        Role::ExpireTime => Some("expired"),
        Role::DeleteTime => Some("deleted"),
        _ => None,
    }
}

/// The message that a field is, or is a list or map of.
fn element(field: &prost_reflect::FieldDescriptor) -> Option<MessageDescriptor> {
    let message = field.kind().as_message()?.clone();
    if field.is_map() { element(&message.map_entry_value_field()) } else { Some(message) }
}
