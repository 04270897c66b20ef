//! Cases from seeds. A method starts as an intent, and is then given one of the many shapes that can say it.

mod draft;
mod entities;
mod expressions;
mod history;
mod planted;
mod reads;
mod requests;
mod steps;
mod values;
mod writes;

use fastrand::Rng;

use self::draft::Draft;
use crate::case::{BATCHED, Case, Variant};
use crate::schema::expression::{Operand, Path};
use crate::schema::message::Type;
use crate::schema::{Entity, Form, Load, Method, Operation, Schema};

/// The ids of the methods that every schema has, by which a history makes items and reads them back.
const LIST_BOOKS: usize = 0;
const GET_SHELF: usize = 1;
const LIST_LOGS: usize = 2;
const CREATE_BOOK: usize = 3;
const PUT_SHELF: usize = 4;
const DELETE_BOOK: usize = 5;
const WRITE_BOOK: usize = 6;

const RANDOM_WRITES: usize = 6;
const RANDOM_READS: usize = 2;

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The length of each history.
    pub calls: usize,
    /// Leaves out the options that release 0.1.0 lacks.
    pub released: bool,
    pub concurrent: bool,
}

/// A case with no history yet, since that depends on which methods load.
pub fn case(seed: u64, settings: Settings) -> Case {
    let rng = &mut Rng::with_seed(seed);
    let mut variant = match seed % 8 {
        _ if settings.concurrent => Variant::Concurrent,
        0 | 4 => Variant::Keyed,
        1 | 5 => Variant::Capped,
        2 => Variant::Validated,
        3 => Variant::Batched,
        6 => Variant::Hidden,
        _ => Variant::Plain,
    };
    let mut schema = entities::schema(rng, settings.released, variant == Variant::Hidden);
    schema.capped_twins = variant == Variant::Capped;
    for id in 0..=WRITE_BOOK + RANDOM_WRITES + RANDOM_READS {
        let mut draft = Draft::new(rng, &schema, id, settings.released);
        draft.has_validate_only = variant == Variant::Validated;
        let method = match id {
            LIST_BOOKS => draft.list(Entity::Book),
            GET_SHELF => draft.plain(Operation::Get, Entity::Shelf),
            LIST_LOGS => draft.list(Entity::Log),
            CREATE_BOOK => draft.plain(Operation::Create, Entity::Book),
            PUT_SHELF => draft.plain(Operation::Put, Entity::Shelf),
            DELETE_BOOK => draft.plain(Operation::Delete, Entity::Book),
            WRITE_BOOK if draft.rng.bool() => draft.plain(Operation::Put, Entity::Book),
            WRITE_BOOK => draft.plain(Operation::Update, Entity::Book),
            _ if id <= WRITE_BOOK + RANDOM_WRITES => draft.write(settings.concurrent),
            _ => draft.read(),
        };
        if variant == Variant::Batched && method.form == Form::Single && method.writes() && id > DELETE_BOOK {
            schema.methods.insert(id + BATCHED, writes::batched(&schema, id + BATCHED, &method));
        }
        schema.methods.insert(id, method);
    }
    accept_repeating_versions(rng, &mut schema, settings.released);
    if variant == Variant::Plain {
        variant = leaf(rng, &schema).unwrap_or(variant);
    }
    Case { seed, planted: planted::planted(rng, &schema), schema, history: Vec::new(), variant }
}

pub fn add_history(case: &mut Case, settings: Settings) {
    case.history = history::history(&mut Rng::with_seed(!case.seed), case, settings.calls);
}

fn accept_repeating_versions(rng: &mut Rng, schema: &mut Schema, released: bool) {
    let book = schema.entity(Entity::Book);
    let is_version_alone = |method: &Method| {
        let is_version = |path| method.field_at(path).is_some_and(|field| field.kind != Type::Text);
        method.steps.iter().any(|step| !step.etags.is_empty() && step.etags.iter().all(is_version))
    };
    let is_removed = !book.has("delete_time");
    if !schema.methods.values().any(is_version_alone) || !(is_removed || book.has("expire_time")) {
        return;
    }
    if is_removed && !book.has("etag") && chance(rng, 15) {
        schema.load = Load::Never("a version that can repeat guards a write");
    } else {
        schema.may_repeat = !released;
    }
}

/// A leaf of some write's request. One that no step uses comes first.
fn leaf(rng: &mut Rng, schema: &Schema) -> Option<Variant> {
    let mut leaves: Vec<(usize, Path)> = Vec::new();
    for (id, method) in schema.methods.iter().filter(|(id, method)| **id > WRITE_BOOK && method.writes()) {
        if let Some((path, false)) = &method.unused {
            return Some(Variant::Leaf(*id, path.clone()));
        }
        for step in &method.steps {
            let values = step.values.iter().flat_map(|it| it.fields.iter().map(|name| it.path.join(name)));
            let arguments = step.operands().into_iter().filter_map(|operand| match operand {
                Operand::Request(path) => Some(path.clone()),
                _ => None,
            });
            leaves.extend(values.take(4).chain(arguments).chain(step.etags.clone()).map(|path| (*id, path)));
        }
    }
    rng.choice(leaves).map(|(id, path)| Variant::Leaf(id, path))
}

pub fn chance(rng: &mut Rng, percent: u8) -> bool {
    rng.u8(..100) < percent
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}
