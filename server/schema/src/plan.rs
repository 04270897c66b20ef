//! What a method does, with every name resolved and every expression checked.

use std::borrow::Cow;
use std::time::Duration;

use leadkey_store::{Comparison, Text, Value};
use prost_reflect::MethodDescriptor;

use crate::expr::{Bindings, Clause, Expr, Place, Predicate};
use crate::fault::Result;
use crate::types::{Field, MessageId, ScopeSet};
use crate::{Entity, EntityId, Key};

#[derive(Debug, Clone)]
pub struct Method {
    pub descriptor: MethodDescriptor,
    /// Such as `shop.v1.Shop/GetProduct`.
    pub name: Text,
    pub request: MessageId,
    pub access: Access,
    pub cache: Option<Caching>,
    pub max_read_units: Option<u32>,
    pub max_write_units: Option<u32>,
    pub operation: Operation,
    pub response: Response,
    /// The claims that the operation reads, and so that its answer depends on.
    pub claims: Vec<Expr>,
    /// Why every call is refused for now, during a change of schema.
    pub pending: Option<Text>,
}

#[derive(Debug, Clone)]
pub struct Access {
    pub scopes: Vec<Text>,
    /// Scopes of the fields that every call reveals or sets.
    pub field_scopes: ScopeSet,
    pub require: Predicate,
    pub cross_tenant: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Caching {
    pub max_age: Duration,
    pub stale_if_error: Duration,
}

impl Caching {
    /// The age past which an answer is not served, even as a stale one.
    pub fn lifetime(self) -> Duration {
        self.max_age + self.stale_if_error
    }
}

#[derive(Debug, Clone)]
pub enum Operation {
    Get(Box<Step>),
    /// Gets at one instant.
    GetTogether(Vec<Step>),
    List(Box<List>),
    Search(Box<Search>),
    Write(Box<Writes>),
    Watch(Box<Watch>),
}

impl Operation {
    /// Empty for all but gets and writes.
    pub fn steps(&self) -> &[Step] {
        match self {
            Self::Get(step) => std::slice::from_ref(step),
            Self::GetTogether(steps) => steps,
            Self::Write(writes) => &writes.steps,
            _ => &[],
        }
    }

    /// The index that it reads, among its table's.
    pub fn index(&self) -> Option<usize> {
        match self {
            Self::List(list) => list.index,
            Self::Search(search) => Some(search.index),
            _ => None,
        }
    }

    pub fn list(&self) -> Option<&List> {
        if let Self::List(list) = self { Some(list) } else { None }
    }

    /// Empty for gets and writes.
    pub fn selections(&self) -> &[Selection] {
        match self {
            Self::List(list) => &list.selections,
            Self::Search(search) => std::slice::from_ref(&search.selection),
            Self::Watch(watch) => &watch.selections,
            _ => &[],
        }
    }

    /// Every entity that it reads or writes.
    pub fn entities(&self) -> Vec<EntityId> {
        let selected = self.selections().iter().map(|selection| selection.entity);
        self.steps().iter().map(|step| step.entity).chain(selected).collect()
    }
}

/// A query or a scan.
#[derive(Debug, Clone)]
pub struct List {
    pub table: usize,
    pub index: Option<usize>,
    pub scan: bool,
    pub selections: Vec<Selection>,
    pub descending: bool,
    pub consistent: bool,
    /// The declared limit, if any.
    pub limit: Option<u32>,
    /// Whether the index lacks attributes that the method needs, so that each item is fetched from the table.
    pub fetches: bool,
    pub page_size: Option<Place>,
    pub page_token: Option<Place>,
    /// A parallel scan's `segment` and `total_segments`.
    pub segments: Option<(Place, Place)>,
}

impl List {
    /// The default and the largest page. A list that cannot be resumed, and sets no limit, has to be whole.
    pub fn largest_page(&self) -> u32 {
        const DEFAULT_LIMIT: u32 = 100;
        let is_paged = self.page_token.is_some() || self.page_size.is_some();
        self.limit.or(is_paged.then_some(DEFAULT_LIMIT)).unwrap_or(u32::MAX)
    }

    /// How many items to ask of each of these shards, so that one round is likely to give `wanted` in order.
    pub fn share_of(wanted: f64, shards: usize) -> f64 {
        match shards {
            ..=1 => wanted.ceil(),
            shards => (1.5 * wanted / shards as f64 + 2.0).min(wanted).ceil(),
        }
    }
}

/// The items of a vector index that are closest to the request's vector.
#[derive(Debug, Clone)]
pub struct Search {
    pub index: usize,
    /// Its filter is equalities on the index's filters, and it has no sort.
    pub selection: Selection,
    pub vector: Place,
    pub top_k: Option<Place>,
    /// The most results.
    pub limit: u32,
    /// What to ask of the index.
    pub attributes: Vec<Text>,
    /// As in [`List`].
    pub fetches: bool,
    /// The field beside each item that holds its score.
    pub score: Option<Score>,
}

impl Search {
    /// How many results a call gets that asks for `top_k`.
    pub fn results(&self, top_k: Option<u32>) -> u32 {
        const DEFAULT_TOP_K: u32 = 10;
        top_k.unwrap_or(DEFAULT_TOP_K).min(self.limit)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Score {
    pub number: u32,
    pub is_double: bool,
}

/// A stream of changes.
#[derive(Debug, Clone)]
pub struct Watch {
    pub table: usize,
    /// These bind no partition: `sort` holds every comparison on the key.
    pub selections: Vec<Selection>,
    pub resume_token: Option<Place>,
    pub start_time: Option<Place>,
    pub fields: ChangeFields,
}

/// The field numbers of a watch's response. `before` and `after` each have an [`Output`] for every entity.
#[derive(Debug, Clone, Default)]
pub struct ChangeFields {
    pub before: u32,
    pub after: u32,
    pub resume_token: u32,
    pub time: Option<u32>,
    pub expired: Option<u32>,
}

/// What a list, a search or a watch takes of one entity.
#[derive(Debug, Clone)]
pub struct Selection {
    pub entity: EntityId,
    pub partition: Vec<Binding>,
    /// Comparisons on sort fields, joined by `AND`.
    pub sort: Predicate,
    pub filter: Predicate,
}

impl Selection {
    /// How many partitions a query reads by one form of a key: one where the request decides the shard, else all.
    pub fn partitions(&self, entity: &Entity, key: &Key) -> u32 {
        let Some(shards) = &key.shards else { return 1 };
        let decider = shards.by.or(entity.shard.filter(|_| key.index.is_none()));
        if decider.is_some_and(|field| self.fixes(field)) { 1 } else { shards.count }
    }

    /// Whether the request gives the field's exact value.
    pub fn fixes(&self, field: usize) -> bool {
        let is_equality = |part: &&Predicate| matches!(part, Predicate::Compare(_, Comparison::Equal, _));
        self.partition.iter().any(|binding| binding.field == field)
            || self
                .sort
                .conjuncts()
                .iter()
                .filter(is_equality)
                .flat_map(Predicate::places)
                .any(|place| place.field == field)
    }
}

#[derive(Debug, Clone)]
pub struct Writes {
    pub steps: Vec<Step>,
    /// Each write stands alone, with its own outcome.
    pub independent: bool,
    pub requires_idempotency_key: bool,
    pub validate_only: Option<Place>,
}

/// One action on one item, or on one for each element of a repeated field.
#[derive(Debug, Clone)]
pub struct Step {
    pub name: Text,
    pub entity: EntityId,
    pub verb: Verb,
    pub for_each: Option<Place>,
    pub key: Vec<Binding>,
    /// Where the request holds the other fields.
    pub values: Vec<Binding>,
    /// Whether it holds them as a value of the entity's own type, rather than as loose fields.
    pub takes_whole_entity: bool,
    pub mask: Mask,
    /// Where the request holds a create or update time that is stored in place of the present, whatever the mask.
    pub kept_times: Vec<Binding>,
    /// The etag and version that the caller may supply.
    pub expected: Vec<Binding>,
    /// Fields that stand both in the element and in the request.
    pub hoisted: Vec<Hoisted>,
    /// Other request fields that give a field of the key. One that is populated must agree with `key`.
    pub repeated_key: Vec<Binding>,
    pub apply: Vec<Clause>,
    /// For a get, its filter.
    pub condition: Predicate,
    pub error: Option<Text>,
    pub consistent: bool,
    /// The declared limit on `for_each`, if any.
    pub limit: Option<u32>,
    /// Fields that later steps read.
    pub exports: Vec<usize>,
    /// Whether the response holds the step's item.
    pub returned: bool,
    /// A delete that removes its item, where a soft delete would mark it.
    pub removes_item: bool,
    /// Of a delete: whether it succeeds where there is no item. A constant, or a bool of the request.
    pub allow_missing: Option<Expr>,
    /// Fields that replacing the item keeps where they are unpopulated: a read omits them, and no etag says so.
    pub omitted_unseen: Vec<usize>,
    /// Whether some calls can leave the step's checks to the store, and not read its item.
    pub may_go_blind: bool,
}

/// Which of a step's values a call stores.
#[derive(Debug, Clone, PartialEq)]
pub enum Mask {
    /// Those that are populated, and these fields even if they are not.
    Populated {
        always: Vec<usize>,
    },
    All,
    /// The request's `FieldMask` says. An empty one means those that are populated.
    Given(Box<Expr>),
}

/// A field of a batch's elements that the request can give once for all of them.
#[derive(Debug, Clone, PartialEq)]
pub struct Hoisted {
    pub in_element: Place,
    pub in_request: Place,
    /// The call acts on the request's, as `require` does, so an element may not differ from it even where it is unset.
    pub is_tested: bool,
}

impl Step {
    /// The most elements of `for_each` that a call may give.
    pub fn most_elements(&self) -> u32 {
        const DEFAULT_LIMIT: u32 = 1000;
        self.limit.unwrap_or(DEFAULT_LIMIT)
    }

    /// Whether there is an item afterwards that the step has written.
    pub fn leaves_item(&self) -> bool {
        self.verb.writes() && !self.removes_item
    }

    /// Whether some call replaces every field that the step takes.
    pub fn may_replace(&self) -> bool {
        !matches!(self.mask, Mask::Populated { .. })
    }

    /// Calls `visit` on every leaf of the step's key, kept times, `apply` and condition.
    pub fn leaves<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        self.key.iter().chain(&self.kept_times).for_each(|binding| binding.value.leaves(visit));
        self.apply.iter().for_each(|clause| clause.leaves(visit));
        self.allow_missing.iter().for_each(|flag| flag.leaves(visit));
        self.condition.leaves(visit);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Get,
    Check {
        /// The condition asks that a key field does not exist.
        allows_absence: bool,
    },
    Create,
    Put,
    Update {
        upsert: bool,
    },
    Delete,
}

impl Verb {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Get | Self::Check { .. })
    }

    pub fn stores(self) -> bool {
        matches!(self, Self::Create | Self::Put | Self::Update { .. })
    }

    pub fn may_create(self) -> bool {
        matches!(self, Self::Create | Self::Put | Self::Update { upsert: true })
    }
}

/// Where a field of an entity gets its value.
#[derive(Debug, Clone, PartialEq)]
pub struct Binding {
    pub field: usize,
    pub value: Expr,
}

impl Binding {
    /// The value in the field's stored form; `None` if it is a request field that was left unpopulated.
    pub fn given<'a>(&'a self, field: &Field, bindings: &Bindings<'a>) -> Result<Option<Cow<'a, Value>>> {
        if let Some(source) = self.value.source()
            && let Some(place) = source.place()
        {
            let Some(stored) = source.stored(bindings, crate::expr::NO_ITEM) else { return Ok(None) };
            if place.ty == field.ty {
                return Ok(Some(Cow::Borrowed(stored)));
            }
        }
        self.required(field, bindings).map(|value| value.map(Cow::Owned))
    }

    /// As [`Self::given`], but an unpopulated field is its default, or refuses the call if it has none.
    pub fn required(&self, field: &Field, bindings: &Bindings<'_>) -> Result<Option<Value>> {
        if let (Expr::Tenant, Some(tenant)) = (&self.value, bindings.tenant) {
            return field.stored_tenant(tenant).map(Some);
        }
        let logical = self.value.evaluate(bindings, crate::expr::NO_ITEM)?;
        field.ty.store(logical.into_owned()).map_err(|fault| fault.within(&field.name))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Response {
    pub outputs: Vec<Output>,
    pub next_page_token: Option<u32>,
    /// The `repeated google.rpc.Status` of a batch.
    pub statuses: Option<u32>,
    /// The fields that it leaves out.
    pub omitted: Vec<(EntityId, usize)>,
    /// What follows an entity's etag, to tell a later write which fields its caller did not get.
    pub etag_suffixes: Vec<(EntityId, Text)>,
}

impl Response {
    /// The places that hold a step's items.
    pub fn outputs_of(&self, step: usize) -> impl Iterator<Item = &Output> {
        self.outputs.iter().filter(move |output| output.steps.contains(&step))
    }

    pub fn omits(&self, entity: EntityId, field: usize) -> bool {
        self.omitted.contains(&(entity, field))
    }
}

/// A place in the response for items of one entity.
#[derive(Debug, Clone)]
pub struct Output {
    pub entity: EntityId,
    /// `None` where the response is the entity itself.
    pub number: Option<u32>,
    /// The item's field, where the field's type is a message that wraps one of several entities, or one with its score.
    pub member: Option<u32>,
    pub repeated: bool,
    /// The steps whose items go here. Empty in a list.
    pub steps: Vec<usize>,
}
