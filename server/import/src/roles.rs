//! The fields that Leadkey should fill or act on, where names and values show that other code does.

use std::collections::HashSet;

use leadkey_schema::types::IdFormat;
use leadkey_store::{Number, TableDefinition, Value};

use super::columns::Column;
use super::conventions::{CREATE_TIMES, DELETE_TIMES, ETAGS, EXPIRIES, IDS, UPDATE_TIMES, VERSIONS};
use super::entity::Entity;
use super::names::words;
use super::shapes::Shape;
use super::times::Epoch;

/// As seconds this is the year 5138, and as milliseconds 1973.
const BEYOND_SECONDS: i128 = 100_000_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Tenant,
    Shard,
    GeneratedId(IdFormat),
    Version,
    Etag,
    CreateTime,
    UpdateTime,
    ExpireTime,
}

impl Role {
    pub fn options(self) -> &'static str {
        match self {
            Self::Tenant => "role: TENANT",
            Self::Shard => "role: SHARD",
            Self::GeneratedId(IdFormat::UuidV4) => "role: GENERATED_ID id_format: UUID_V4",
            Self::GeneratedId(IdFormat::UuidV7) => "role: GENERATED_ID id_format: UUID_V7",
            Self::GeneratedId(_) => "role: GENERATED_ID",
            Self::Version => "role: VERSION may_repeat: true",
            Self::Etag => "role: ETAG",
            Self::CreateTime => "role: CREATE_TIME",
            Self::UpdateTime => "role: UPDATE_TIME",
            Self::ExpireTime => "role: EXPIRE_TIME",
        }
    }
}

impl Entity<'_> {
    pub fn assign_roles(&mut self, table: &TableDefinition) {
        self.assign_expiry(table);
        self.assign_times();
        self.assign_guards();
        self.assign_id();
    }

    /// The first stored field outside the table key that has no role yet, and that `fits`.
    fn free_column(&self, fits: impl Fn(&Column<'_>) -> bool) -> Option<usize> {
        let in_key = self.key.columns();
        let is_free = |at: usize| self.columns[at].role.is_none() && self.columns[at].attribute.is_some();
        (0..self.columns.len()).find(|at| is_free(*at) && !in_key.contains(at) && fits(&self.columns[*at]))
    }

    fn assign_expiry(&mut self, table: &TableDefinition) {
        let Some(ttl) = &table.ttl_attribute else {
            let is_in_seconds =
                |column: &Column<'_>| matches!(column.shape, Shape::Epoch(Epoch::Seconds | Epoch::Exact));
            if let Some(at) = self.free_column(|column| EXPIRIES.has_a_word_of(&column.name) && is_in_seconds(column)) {
                self.decisions.push(format!(
                    "If items expire by `{}`, make it the table's `ttl_attribute`, and give it the role EXPIRE_TIME.",
                    self.columns[at].name
                ));
            }
            return;
        };
        let Some(at) = self.free_column(|column| column.attribute == Some(ttl)) else { return };
        let column = &mut self.columns[at];
        let seconds =
            |value: &&Value| value.as_number().filter(|it| it.floor_scaled(0).is_some_and(|it| it < BEYOND_SECONDS));
        let (name, values) = (&column.name, column.present());
        let numbers = Vec::from_iter(values.iter().filter_map(seconds));
        if numbers.len() < values.len() {
            return self.decisions.push(format!(
                "`{name}` is the table's TTL attribute, but {} of its {} sampled values are not seconds since 1970, so DynamoDB does not delete those items. Repair them, then give it the role EXPIRE_TIME.",
                values.len() - numbers.len(),
                values.len()
            ));
        }
        let is_whole = numbers.iter().all(|number| number.to_i128().is_some());
        column.shape = Shape::Epoch(if is_whole { Epoch::Seconds } else { Epoch::Exact });
        column.role = Some(Role::ExpireTime);
    }

    fn assign_times(&mut self) {
        let fixed = self.library.and_then(|library| library.times);
        let mut guessed = Vec::new();
        let roles = [
            (Role::CreateTime, CREATE_TIMES, "when it creates an item"),
            (Role::UpdateTime, UPDATE_TIMES, "on every write"),
        ];
        for (position, (role, names, when)) in roles.into_iter().enumerate() {
            let is_fixed =
                |column: &Column<'_>| column.attribute.zip(fixed).is_some_and(|(it, all)| it == all[position]);
            if let Some(at) = self.free_column(|column| column.shape.is_timestamp() && is_fixed(column)) {
                self.columns[at].role = Some(role);
            } else if let Some(at) = self.free_column(|column| column.shape.is_timestamp() && names.has(&column.name)) {
                self.columns[at].role = Some(role);
                guessed.push(format!("`{}` {when}", self.columns[at].name));
            }
        }
        if !guessed.is_empty() {
            let guessed = guessed.join(", and ");
            self.decisions
                .push(format!("Leadkey is drafted to set {guessed}. Where callers give the time, remove the role."));
        }
        if let Some(at) = self.free_column(|column| column.shape.is_timestamp() && DELETE_TIMES.has(&column.name)) {
            self.decisions.push(format!(
                "If `{}` marks an item as deleted, give it the role DELETE_TIME. Until then reads show such items, and a delete removes its item.",
                self.columns[at].name
            ));
        }
    }

    fn assign_guards(&mut self) {
        let is_count = |column: &Column<'_>| {
            column.shape == Shape::Integer && column.present().iter().all(|it| it.as_number() >= Some(Number::ZERO))
        };
        if let Some(at) = self.free_column(|column| VERSIONS.has(&column.name) && is_count(column)) {
            self.columns[at].role = Some(Role::Version);
            self.decisions.push(format!(
                "`{}` is drafted as the VERSION: each write adds 1, and checks the one that it is given. It starts at 1, also for an item that is deleted and made again. If it is data, remove the role.",
                self.columns[at].name
            ));
        }
        if let Some(at) = self.free_column(|column| ETAGS.has(&column.name) && column.shape == Shape::Text) {
            self.columns[at].role = Some(Role::Etag);
            self.decisions.push(format!(
                "`{}` is drafted as the ETAG: each write replaces it, and checks the one that it is given. If it is data, remove the role.",
                self.columns[at].name
            ));
        }
    }

    /// A caller may still give the id, so the role changes only what a create without one does.
    fn assign_id(&mut self) {
        let (in_key, own_name) = (self.key.columns(), words(&self.name).concat());
        for (at, column) in self.columns.iter_mut().enumerate() {
            let name = words(&column.name).concat();
            let is_named = IDS.has(name.strip_prefix(&own_name).unwrap_or(&name));
            // An earlier field of the key is a parent's id.
            let is_own = in_key.last() == Some(&at) || (!in_key.contains(&at) && column.attribute.is_some());
            let is_lone_key = in_key == [at] && super::syntax::is_generic(&column.name);
            if column.role.is_none()
                && (is_named || is_lone_key)
                && is_own
                && let Some(format) = own_ids(column)
            {
                column.role = Some(Role::GeneratedId(format));
                return;
            }
        }
    }
}

/// The format of a column in which every row has an id of its own.
fn own_ids(column: &Column<'_>) -> Option<IdFormat> {
    let ids = HashSet::<&str>::from_iter(column.present().into_iter().filter_map(Value::as_text));
    let format = leadkey_ops::id_format(ids.iter().next()?)?;
    (ids.len() == column.values.len() && ids.iter().all(|id| leadkey_ops::id_format(id) == Some(format)))
        .then_some(format)
}
