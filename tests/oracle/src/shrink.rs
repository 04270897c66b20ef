//! Cuts a failing case down. Starting a sidecar is the cost, so each round tries many cuts in one batch.

use crate::case::{BATCHED, Case, Variant};
use crate::finding::{Check, Finding};
use crate::run::{self, Counts, Options};
use crate::schema::expression::{Operand, Place};
use crate::schema::{Entity, Index, Method};
use crate::value::{Name, Value};

const MOST_ROUNDS: usize = 12;

#[derive(Clone)]
enum Cut {
    /// By their ids.
    Calls(Vec<usize>),
    /// By its `spelling`.
    Planted(u64),
    Fields(Vec<Name>),
    /// The last element of a call's `for_each`, or the first.
    Element(usize, bool),
    Shards,
}

pub async fn shrink(options: &Options, mut finding: Finding) -> Finding {
    // Overlapping calls fail only now and then, and a schema that is judged at its load is cut down already.
    if matches!(finding.check, Check::Refused | Check::Loads) || finding.case.variant == Variant::Concurrent {
        return finding;
    }
    for _ in 0..MOST_ROUNDS {
        let cuts = cuts(&finding.case);
        let alone = try_all(options, &finding, cuts.iter().map(|cut| apply(finding.case.clone(), cut)).collect()).await;
        // Cuts that work alone mostly work together: takes the longest run of them that does.
        let together = alone.iter().scan(finding.case.clone(), |case, (index, _)| {
            *case = apply(case.clone(), &cuts[*index]);
            Some(case.clone())
        });
        let together = try_all(options, &finding, together.collect()).await;
        match together.into_iter().next_back() {
            Some((_, smaller)) => finding = smaller,
            None => break,
        }
    }
    finding
}

/// The cases that fail as `finding` does, by position.
async fn try_all(options: &Options, finding: &Finding, mut cases: Vec<Case>) -> Vec<(usize, Finding)> {
    let mut found = run::batch(options, &mut cases, false, &mut Counts::default()).await;
    found.retain(|(_, other)| other.check == finding.check && other.symptom == finding.symptom);
    found
}

fn cuts(case: &Case) -> Vec<Cut> {
    let ids = Vec::from_iter(case.history.iter().map(|call| call.id));
    let mut cuts = Vec::new();
    if ids.len() > 8 {
        // Most faults need only the last few calls.
        cuts.extend([2, 4, 8].map(|kept| Cut::Calls(ids[..ids.len() - kept].to_vec())));
    }
    cuts.extend(ids.chunks(ids.len().div_ceil(12).max(1)).map(|chunk| Cut::Calls(chunk.to_vec())));
    if ids.len() > 12 {
        return cuts;
    }
    cuts.extend(case.planted.iter().map(|item| Cut::Planted(item.spelling)));
    let fields = case.schema.entity(Entity::Book).fields.iter().map(|field| field.name);
    let fields = Vec::from_iter(fields.filter(|name| !is_needed(case, name)));
    cuts.extend(fields.chunks(fields.len().div_ceil(24).max(1)).map(|chunk| Cut::Fields(chunk.to_vec())));
    for call in &case.history {
        let list = case.schema.methods.get(&call.method).and_then(Method::for_each);
        if list.and_then(|list| call.request.as_map().get(list.name)).is_some_and(|list| list.as_list().len() > 1) {
            cuts.extend([Cut::Element(call.id, true), Cut::Element(call.id, false)]);
        }
    }
    if case.schema.table_shards > 1 || case.schema.index_shards > 1 {
        cuts.push(Cut::Shards);
    }
    cuts
}

/// Whether a key, an expression or a loose request field names this field of `Book`.
fn is_needed(case: &Case, name: Name) -> bool {
    let is_named = |operand: &Operand| match operand {
        Operand::Stored(place) => place.field() == name,
        Operand::Request(path) => path.names.last() == Some(&name),
        _ => false,
    };
    let is_used = |method: &Method| {
        (method.omits && name == "body")
            || method.unused.as_ref().is_some_and(|(path, _)| path.names.last() == Some(&name))
            || method.steps.iter().any(|step| {
                step.operands().into_iter().any(is_named)
                    || step.apply.iter().any(|action| Place::field(action.target) == name)
                    || step.values.as_ref().is_some_and(|values| !values.is_entity && values.fields.contains(&name))
                    || step.etags.iter().any(|path| method.field_at(path).is_some_and(|field| field.like == name))
                    || step
                        .query
                        .index
                        .is_some_and(|index| name == if index == Index::ByOwner { "owner" } else { "topic" })
            })
    };
    matches!(name, "shelf_id" | "id" | "seq" | "tenant")
        || (name == "admin" && case.schema.sparse && case.schema.entity(Entity::Book).has("owner"))
        || case.schema.methods.values().any(is_used)
}

fn apply(mut case: Case, cut: &Cut) -> Case {
    match cut {
        Cut::Calls(ids) => case.history.retain(|call| !ids.contains(&call.id)),
        Cut::Planted(spelling) => case.planted.retain(|item| item.spelling != *spelling),
        Cut::Fields(names) => names.iter().for_each(|name| remove_field(&mut case, name)),
        Cut::Element(id, is_last) => {
            for call in case.history.iter_mut().filter(|call| call.id == *id) {
                let list = case.schema.methods.get(&call.method).and_then(Method::for_each);
                if let (Some(list), Value::Map(request)) = (list, &mut call.request)
                    && let Some(Value::List(elements)) = request.get_mut(list.name)
                    && elements.len() > 1
                {
                    elements.remove(if *is_last { elements.len() - 1 } else { 0 });
                }
            }
        }
        Cut::Shards => (case.schema.table_shards, case.schema.index_shards) = (1, 1),
    }
    let called = Vec::from_iter(case.history.iter().map(|call| call.method));
    // A method with `omit` changes what a put does, whether or not it is called.
    case.schema.methods.retain(|id, method| called.contains(&(id % BATCHED)) || method.omits);
    case
}

fn remove_field(case: &mut Case, name: Name) {
    let book = &mut case.schema.entities[Entity::Book as usize];
    *book = book.without(name);
    for method in case.schema.methods.values_mut() {
        (method.request, method.response) = (method.request.without(name), method.response.without(name));
        for values in method.steps.iter_mut().flat_map(|step| &mut step.values) {
            values.fields.retain(|field| *field != name);
        }
    }
    for item in &mut case.planted {
        item.fields.remove(name);
    }
    for call in &mut case.history {
        call.request.remove_all(name);
        // Masks that name the field.
        call.request.retain_elements(&|path| path.as_text().split('.').next() != Some(name));
    }
}
