//! A schema as its author means it. Every binding is explicit here, whether or not the printed text spells it out.

pub mod expression;
pub mod message;
pub mod print;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::expression::{Action, Condition, Operand, Path, Place, Test};
use self::message::{Empty, FILLED, Field, Message, Type};
use crate::value::Name;

/// The scope that every guarded field asks for.
pub const SCOPE: &str = "staff";

/// The scope of a method that keeps times. Every caller has it.
pub const IMPORT_SCOPE: &str = "import";

/// Every schema has these three entities. Their other fields vary.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entity {
    Shelf,
    Book,
    Log,
}

impl Entity {
    pub const ALL: [Self; 3] = [Self::Shelf, Self::Book, Self::Log];

    pub fn keys(self) -> &'static [Name] {
        match self {
            Self::Shelf => &["shelf_id"],
            Self::Book => &["shelf_id", "id"],
            Self::Log => &["shelf_id", "number"],
        }
    }
}

/// The indexes of `Book`. It is in each where it has the field of the partition key.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Index {
    /// By `owner`, sorted by `seq`.
    ByOwner,
    /// By `topic`, which is `key_only`.
    ByTopic,
}

#[derive(Debug, Clone)]
pub struct Schema {
    pub entities: [Arc<Message>; 3],
    /// The number of shards in the table key of `Book`, and in `ByOwner`. One means none.
    pub table_shards: u32,
    pub index_shards: u32,
    /// `ByOwner` holds only the books where `admin` is true.
    pub sparse: bool,
    pub may_repeat: bool,
    /// The `empty` option of `Book`.
    pub empty: Option<Empty>,
    /// The table key of `Book` has `{id|lower}`.
    pub lower_ids: bool,
    /// The table keys lack the tenant, which is an attribute.
    pub tenant_in_field: bool,
    /// The `id_format` of the `generated_id` that a `Log` may have.
    pub id_format: Name,
    /// It is for release 0.1.0, which has none of the rules for other writers' items.
    pub released: bool,
    /// What the docs say of the entities, with all the methods.
    pub load: Load,
    /// Every write also has a twin with `max_write_units`.
    pub capped_twins: bool,
    pub methods: BTreeMap<usize, Method>,
}

impl Schema {
    pub fn entity(&self, entity: Entity) -> &Arc<Message> {
        &self.entities[entity as usize]
    }

    /// The request fields in which writes take the version of a `Book`.
    pub fn expected_versions(&self) -> impl Iterator<Item = &Field> {
        self.methods.values().flat_map(|method| {
            let paths = method.steps.iter().flat_map(|step| &step.etags);
            paths.flat_map(|path| method.field_at(path)).filter(|field| field.kind != Type::Text)
        })
    }

    /// The fields that a request can give a value.
    pub fn settable(&self, entity: Entity) -> impl Iterator<Item = &Field> {
        let fields = self.entity(entity).fields.iter();
        fields.filter(move |field| !entity.keys().contains(&field.name) && !FILLED.contains(&field.name))
    }
}

/// Whether the docs say that something loads.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Load {
    Must,
    /// It could be read in another way. It is either refused, or does what was meant.
    May,
    /// With the reason.
    Never(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    Single,
    Transact,
    Batch,
}

#[derive(Debug, Clone)]
pub struct Method {
    pub form: Form,
    pub steps: Vec<Step>,
    pub request: Arc<Message>,
    pub response: Arc<Message>,
    pub outputs: Vec<Output>,
    /// The response leaves out `body`.
    pub omits: bool,
    /// A request field whose value no step stores or tests, and whether it is listed under `ignore`.
    pub unused: Option<(Path, bool)>,
    pub load: Load,
    /// A few words on its shape, by which findings are grouped.
    pub shape: String,
}

impl Method {
    pub fn writes(&self) -> bool {
        self.steps.iter().any(|step| step.operation.writes())
    }

    pub fn for_each(&self) -> Option<&Field> {
        self.request.field(self.steps.iter().find_map(|step| step.for_each)?)
    }

    /// The field at a path. For the elements of a list of single values, it is that list.
    pub fn field_at(&self, path: &Path) -> Option<&Field> {
        match self.for_each() {
            Some(list) if path.in_element && path.names.is_empty() => Some(list),
            Some(list) if path.in_element => list.message()?.field_at(&path.names),
            _ => self.request.field_at(&path.names),
        }
    }
}

/// The part of a response that holds the items of these steps.
#[derive(Debug, Clone)]
pub struct Output {
    /// With none, the response is the item.
    pub field: Option<Name>,
    pub steps: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Operation {
    Create,
    Put,
    Update,
    Upsert,
    Delete,
    Check,
    Get,
    Query,
}

impl Operation {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Check | Self::Get | Self::Query)
    }

    pub fn updates(self) -> bool {
        matches!(self, Self::Update | Self::Upsert)
    }

    pub fn can_create(self) -> bool {
        matches!(self, Self::Create | Self::Put | Self::Upsert)
    }
}

#[derive(Debug, Clone)]
pub struct Step {
    pub name: Option<Name>,
    pub operation: Operation,
    pub entity: Entity,
    pub for_each: Option<Name>,
    pub keys: Vec<Key>,
    pub values: Option<Values>,
    pub mask: Mask,
    /// Etags and versions to expect. The type of the request field says which.
    pub etags: Vec<Path>,
    /// In a read, the filter.
    pub condition: Option<Condition>,
    pub error: Option<Name>,
    pub apply: Vec<Action>,
    pub allow_missing: AllowMissing,
    pub keeps_times: bool,
    pub query: Query,
    pub spelled: Spelled,
}

impl Step {
    pub fn new(operation: Operation, entity: Entity) -> Self {
        Self {
            name: None,
            operation,
            entity,
            for_each: None,
            keys: Vec::new(),
            values: None,
            mask: Mask::Populated,
            etags: Vec::new(),
            condition: None,
            error: None,
            apply: Vec::new(),
            allow_missing: AllowMissing::Never,
            keeps_times: false,
            query: Query::default(),
            spelled: Spelled::default(),
        }
    }

    /// The times that it stores as the request gives them, each with its place there.
    pub fn kept_times(&self, schema: &Schema) -> Vec<(Name, Path)> {
        let Some(values) = self.values.as_ref().filter(|values| self.keeps_times && values.is_entity) else {
            return Vec::new();
        };
        let times = ["create_time", "update_time"].into_iter().filter(|name| schema.entity(self.entity).has(name));
        times.map(|name| (name, values.path.join(name))).collect()
    }

    /// The operands of its conditions and of `apply`.
    pub fn operands(&self) -> Vec<&Operand> {
        let conditions = self.condition.iter().chain(&self.query.range).flat_map(Condition::operands);
        conditions.chain(self.apply.iter().flat_map(|action| &action.value).flat_map(Operand::parts)).collect()
    }

    /// Whether an update's condition holds only where this field already has the value of its loose namesake.
    pub fn equates(&self, name: Name) -> bool {
        let Some(values) = self.values.as_ref().filter(|it| !it.is_entity && self.operation.updates()) else {
            return false;
        };
        let test = Condition::Test(Test::Equal, vec![Operand::field(name), Operand::Request(values.path.join(name))]);
        self.condition.as_ref().is_some_and(|condition| condition.requires(&test))
    }

    /// The request fields that stand in brackets.
    pub fn subscripts(&self) -> Vec<Path> {
        let read = self.operands().into_iter().filter_map(|operand| match operand {
            Operand::Stored(place) => Some(*place),
            _ => None,
        });
        read.chain(self.apply.iter().map(|action| action.target)).filter_map(Place::subscript).collect()
    }
}

/// Whether a delete of a missing item succeeds.
#[derive(Debug, Clone, PartialEq)]
pub enum AllowMissing {
    Never,
    Always,
    /// Where this field of the request is true.
    Given(Path),
}

#[derive(Debug, Clone)]
pub struct Key {
    pub field: Name,
    pub source: Operand,
    /// It is printed in `where`, or in the `apply` of a create if it comes from another step.
    pub spelled: bool,
    /// The same field inside the entity, where the key stands beside it. The two must agree.
    pub repeated: Option<Path>,
}

impl Key {
    pub fn new(field: Name, source: Operand, spelled: bool) -> Self {
        Self { field, source, spelled, repeated: None }
    }
}

/// The message that gives a step its values, and the entity's fields that it declares.
#[derive(Debug, Clone)]
pub struct Values {
    pub path: Path,
    pub fields: Vec<Name>,
    pub is_entity: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Mask {
    Populated,
    /// The populated fields, and these even as zero.
    PopulatedAnd(Vec<Name>),
    /// Every field that the values declare.
    All,
    Given(Path),
}

/// Which of a write's options are printed, rather than left to be inferred.
#[derive(Debug, Clone, Copy, Default)]
pub struct Spelled {
    pub from: bool,
    pub mask: bool,
    pub etag: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Query {
    pub index: Option<Index>,
    pub range: Option<Condition>,
    pub descending: bool,
    pub limit: Option<usize>,
}
