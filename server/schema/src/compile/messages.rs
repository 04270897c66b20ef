//! Messages, and the roles and scopes of their fields.

use leadkey_store::Text;
use prost_reflect::{FieldDescriptor, MessageDescriptor, Syntax};

use super::large::{check_large_field, large};
use super::{Compiler, ensure, site_of};
use crate::options::{self, Encoding};
use crate::problem::{Checked, Issue};
use crate::source::Site;
use crate::types::{Empty, Field, IdFormat, Json, Message, MessageId, Proto, Role, ScopeSet, Type};

/// Whether a message can end up in a table. Times in one that cannot are kept exact.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Stored,
    Request,
}

/// Of a chain of messages, which is built by recursion. Values nest less deeply than this.
const MAX_DEPTH: usize = 100;

/// Starts the record attribute of a field that is never stored.
pub(super) const UNSTORED: char = '\u{10FFFF}';

impl Compiler {
    /// Entities are added first, so a message that is both stored and requested is built as stored.
    pub(super) fn message(&mut self, descriptor: &MessageDescriptor, purpose: Purpose) -> MessageId {
        if let Some(id) = self.message_ids.get(descriptor.full_name()) {
            return *id;
        }
        let id = MessageId(self.schema.messages.0.len());
        self.schema.messages.0.push(Message { name: descriptor.name().into(), fields: Vec::new() });
        self.message_ids.insert(descriptor.full_name().into(), id);
        if descriptor.parent_file().syntax() != Syntax::Proto3 {
            let message = format!("`{}` is not in a proto3 file", descriptor.full_name());
            self.report(&site_of(descriptor), Issue::new(message, "start the file with `syntax = \"proto3\";`"));
        }
        if self.message_depth == MAX_DEPTH {
            let message = format!("`{}` lies inside {MAX_DEPTH} other kinds of message", descriptor.full_name());
            self.report(&site_of(descriptor), Issue::new(message, "nest messages less deeply"));
            return id;
        }
        self.message_depth += 1;
        let entity = options::read::<options::OnMessage>(descriptor.options()).entity;
        let mut fields: Vec<Field> = Vec::new();
        for field in descriptor.fields() {
            let site = Site { file: field.parent_file(), path: field.path().to_vec() };
            let (built, checked) = self.field(&field, entity.as_ref(), purpose);
            self.checked(&site, checked);
            if let Some(other) = fields.iter().find(|other| other.attribute == built.attribute) {
                let message = format!("`{}` and `{}` are both stored as `{}`", other.name, built.name, built.attribute);
                self.report(&site, Issue::new(message, "give one of them another `attribute`"));
            }
            fields.push(built);
        }
        self.message_depth -= 1;
        fields.sort_by_key(|field| field.number);
        self.schema.messages.0[id.0].fields = fields;
        id
    }

    /// A field with a problem is still built, so that what uses it is checked.
    fn field(
        &mut self,
        descriptor: &FieldDescriptor,
        entity: Option<&options::Entity>,
        purpose: Purpose,
    ) -> (Field, Checked<()>) {
        let options::OnField { field, debug_redact } = options::read(descriptor.options());
        let mut declared = field.unwrap_or_default();
        let mut checked = Ok(());
        if declared.role() == Role::ExpireTime {
            checked = self.store_as_ttl(&mut declared, entity);
        }
        let ty = self.type_of(descriptor, &declared, purpose).unwrap_or_else(|issue| {
            checked = Err(issue);
            self.type_of(descriptor, &Default::default(), purpose).unwrap_or(Type::Json(Json::Value))
        });
        let large = declared.large.as_ref().and_then(|it| large(it).map_err(|issue| checked = Err(issue)).ok());
        let mut scopes = |names| self.scope_set(names).map_err(|issue| checked = Err(issue)).unwrap_or_default();
        let (read_scopes, write_scopes) = (scopes(&declared.read_scopes), scopes(&declared.write_scopes));
        let is_written = matches!(declared.role(), Role::Unspecified | Role::ExpireTime | Role::GeneratedId);
        let write_scopes_implied = is_written && declared.write_scopes.is_empty() && !declared.anyone_writes;
        let in_oneof = descriptor.containing_oneof().is_some_and(|oneof| !oneof.is_synthetic());
        let empty = match (declared.empty(), entity.map(options::Entity::empty)) {
            (Empty::Unspecified, Some(empty @ (Empty::Store | Empty::Null))) => empty,
            (Empty::Unspecified, _) => Empty::Omit,
            (empty, _) => empty,
        };
        // NULL is a value of `google.protobuf.Value`, and would displace the other members of a oneof.
        let can_be_empty = !in_oneof
            && !declared.key_only
            && ty != Type::Json(Json::Value)
            && matches!(declared.role(), Role::Unspecified | Role::ExpireTime | Role::DeleteTime);
        let mut field = Field {
            name: descriptor.name().into(),
            number: descriptor.number(),
            attribute: match declared.attribute.as_str() {
                _ if declared.key_only => format!("{UNSTORED}{}", descriptor.name()).into(),
                "" => descriptor.name().into(),
                attribute => attribute.into(),
            },
            ty,
            presence: descriptor.supports_presence(),
            oneof: descriptor.field_descriptor_proto().oneof_index,
            role: declared.role(),
            key_only: declared.key_only,
            immutable: declared.immutable || declared.role() == Role::GeneratedId,
            redacted: debug_redact,
            read_scopes,
            write_scopes: if write_scopes_implied { read_scopes } else { write_scopes },
            write_scopes_implied,
            may_repeat: declared.may_repeat,
            large,
            empty: if can_be_empty { empty } else { Empty::Omit },
            id_format: if declared.id_format() == IdFormat::Unspecified {
                IdFormat::Ulid
            } else {
                declared.id_format()
            },
            as_json: declared.encoding() == Encoding::Json,
            holds_json: false,
            is_verbatim: false,
            formerly: None,
        };
        let checked = checked.and_then(|()| check_field(&field, &declared, entity.is_some(), in_oneof));
        let checked = checked.and_then(|()| check_large_field(&field, entity.is_some()));
        let checked = checked.and_then(|()| {
            field.formerly = self.former_field(descriptor, &declared, &field, entity.is_some())?;
            Ok(())
        });
        (field, checked)
    }

    fn store_as_ttl(&self, declared: &mut options::Field, entity: Option<&options::Entity>) -> Checked<()> {
        let Some(Ok(table)) = entity.map(|entity| self.table_named(&entity.table)) else { return Ok(()) };
        let table = &self.schema.tables[table].definition;
        let (name, ttl) = (&table.name, table.ttl_attribute.as_deref().unwrap_or_default());
        ensure!(
            !ttl.is_empty(),
            "EXPIRE_TIME needs a TTL attribute on table `{name}`",
            "add `ttl_attribute` to the table"
        );
        ensure!(
            [ttl, ""].contains(&declared.attribute.as_str())
                && matches!(declared.encoding(), Encoding::Unspecified | Encoding::EpochSeconds | Encoding::Number)
                && declared.time_format.is_empty()
                && !declared.key_only,
            "EXPIRE_TIME is always stored in `{ttl}` as epoch seconds",
            "DynamoDB expires items by no other form: remove the field's other options",
        );
        declared.attribute = ttl.into();
        if declared.encoding() == Encoding::Unspecified {
            declared.set_encoding(Encoding::EpochSeconds);
        }
        Ok(())
    }

    fn scope_set(&mut self, names: &[String]) -> Checked<ScopeSet> {
        names.iter().try_fold(ScopeSet::NONE, |set, name| {
            check_scope(name)?;
            let known = &mut self.schema.field_scopes;
            let bit = known.iter().position(|known| known == name).unwrap_or(known.len());
            ensure!(bit < 64, "fields name more than 64 different scopes", "let fields share scopes");
            if bit == known.len() {
                known.push(Text::from(name));
            }
            Ok(set | ScopeSet(1 << bit))
        })
    }
}

pub(super) fn check_scope(name: &str) -> Checked<()> {
    let is_word = !name.is_empty() && !name.contains(char::is_whitespace);
    ensure!(is_word, "`{name}` is not a scope", "give each scope, without spaces, as an entry of its own", near name);
    Ok(())
}

fn check_field(field: &Field, declared: &options::Field, in_entity: bool, in_oneof: bool) -> Checked<()> {
    let (name, role) = (&field.name, field.role);
    ensure!(
        in_entity || (role == Role::Unspecified && !field.key_only),
        "`{name}` has a `role` or is `key_only`, but its message is not an entity",
        "these options work on an entity's own fields",
    );
    ensure!(
        !field.key_only || declared.attribute.is_empty(),
        "`{name}` is `key_only`, so has no attribute",
        "remove one of the two"
    );
    ensure!(
        !in_oneof || (role == Role::Unspecified && !field.key_only),
        "`{name}` is in a oneof",
        "move it out, as it has a role or is `key_only`"
    );
    ensure!(
        !declared.anyone_writes || (!declared.read_scopes.is_empty() && declared.write_scopes.is_empty()),
        "`anyone_writes` is for a field with `read_scopes` and no `write_scopes`",
        "remove it from `{name}`"
    );
    ensure!(!field.may_repeat || role == Role::Version, "`may_repeat` is for a VERSION", "remove it from `{name}`");
    ensure!(
        declared.id_format() == IdFormat::Unspecified || role == Role::GeneratedId,
        "`id_format` is for a GENERATED_ID",
        "remove it from `{name}`"
    );
    let (empty, omitted) = (declared.empty().as_str_name(), Field { empty: Empty::Omit, ..field.clone() });
    ensure!(
        matches!(declared.empty(), Empty::Unspecified | Empty::Omit) || field.when_new() != omitted.when_new(),
        "`empty: {empty}` has no effect on `{name}`",
        "STORE is for text, bytes, lists and maps that are not `optional`; NULL is for any field that can be unset, outside a oneof",
    );
    let proto = field.scalar().map(|scalar| &scalar.proto);
    let (fits, wanted) = match role {
        Role::Unspecified => return Ok(()),
        Role::Tenant => (matches!(proto, Some(Proto::String | Proto::Integer(_))), "a string or an integer"),
        Role::GeneratedId | Role::Etag => (proto == Some(&Proto::String), "a string"),
        Role::Version => (matches!(proto, Some(Proto::Integer(_))), "an integer"),
        Role::Shard => (
            matches!(proto, Some(Proto::Integer(_))) && declared.encoding() == Encoding::Unspecified,
            "an integer with no encoding",
        ),
        _ => (proto == Some(&Proto::Timestamp), "a google.protobuf.Timestamp"),
    };
    ensure!(fits, "`{name}` has the wrong type for its role", "make it {wanted}");
    ensure!(
        matches!(role, Role::ExpireTime | Role::GeneratedId)
            || (field.write_scopes == ScopeSet::NONE && !declared.anyone_writes),
        "`{name}` is filled by Leadkey, so `write_scopes` has no effect",
        "remove `write_scopes` or `anyone_writes`",
    );
    let changes = matches!(role, Role::Etag | Role::Version | Role::UpdateTime | Role::DeleteTime);
    ensure!(
        !changes || !(field.immutable || field.key_only),
        "`{name}` changes on writes",
        "it cannot be `immutable` or `key_only`"
    );
    Ok(())
}
