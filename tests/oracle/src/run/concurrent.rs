//! A history whose calls overlap. Some order of each group must explain its answers, and all later ones.

use futures_util::future::join_all;

use super::connection::{Connection, Manner};
use super::world::{Answer, World};
use crate::case::{Call, Case};
use crate::finding::{Check, Finding};
use crate::model::{Model, Unspecified};
use crate::schema::{Form, Operation};
use crate::value::join;

/// The run ends without a verdict if more states than this explain the answers so far.
const MOST_WORLDS: usize = 200;

pub async fn run(link: &Connection<'_>, case: &Case) -> Option<Finding> {
    // A batch or a list is many operations, which others can come between.
    let is_atomic = |call: &Call| {
        case.schema.methods.get(&call.method).is_some_and(|method| {
            let is_list = method.steps[0].operation == Operation::Query || method.for_each().is_some();
            method.form == Form::Transact || (method.form == Form::Single && !is_list)
        })
    };
    let mut worlds = vec![World::new(Model::new(&case.schema, &case.planted))];
    for group in case.history.chunk_by(|earlier, call| call.overlaps && is_atomic(earlier) && is_atomic(call)) {
        let sent = group.iter().take(4).map(|call| (call, Call { request: worlds[0].to_real(&call.request), ..*call }));
        let mut sent = Vec::from_iter(sent);
        sent.retain(|(call, sent)| {
            worlds.iter().all(|world| world.model.evaluate(&case.schema, &world.as_sent(call, &sent.request)).is_ok())
        });
        let answers = join_all(sent.iter().map(|(call, sent)| {
            link.send(
                sent,
                Manner { keyed: call.id % 3 == 0 && case.schema.methods[&call.method].writes(), capped: false },
            )
        }));
        let answers = answers.await;
        let events = sent.iter().zip(&answers).map(|((call, sent), answer)| Event { call, sent, answer });
        // A write that lost too often was not applied.
        let events = Vec::from_iter(events.filter(|it| sent.len() == 1 || *it.answer != Err("CONFLICT".into())));

        let mut next = Vec::new();
        for world in &worlds {
            // If one order is unspecified, the server may have taken it, and its state is no longer known.
            explain(case, world, &events, &mut next).ok()?;
        }
        if next.is_empty() {
            return Some(unexplained(case, &worlds[0], &events));
        }
        if next.len() > MOST_WORLDS {
            return None;
        }
        worlds = next;
    }
    None
}

#[derive(Clone, Copy)]
struct Event<'a> {
    call: &'a Call,
    sent: &'a Call,
    answer: &'a Answer,
}

/// Adds the states that are left by the orders which give these answers.
fn explain(case: &Case, world: &World, events: &[Event], found: &mut Vec<World>) -> Result<(), Unspecified> {
    if events.is_empty() && !found.contains(world) {
        found.push(world.clone());
    }
    for (index, event) in events.iter().enumerate() {
        let (mut world, mut rest) = (world.clone(), events.to_vec());
        rest.remove(index);
        let call = world.as_sent(event.call, &event.sent.request);
        if world.judge(&case.schema, &call, event.answer)?.agrees {
            explain(case, &world, &rest, found)?;
        }
    }
    Ok(())
}

fn unexplained(case: &Case, world: &World, events: &[Event]) -> Finding {
    if let [event] = events {
        let call = world.as_sent(event.call, &event.sent.request);
        if let Ok(verdict) = world.clone().judge(&case.schema, &call, event.answer) {
            return Finding::of_verdict(case, event.call, &verdict);
        }
    }
    let lines = events.iter().map(|event| match event.answer {
        Ok(response) => format!("call {} got {response}", event.call.id),
        Err(reason) => format!("call {} got {reason}", event.call.id),
    });
    let mut reasons = Vec::from_iter(events.iter().flat_map(|event| event.answer.as_ref().err()));
    reasons.sort();
    reasons.dedup();
    let last = events[events.len() - 1].call;
    Finding::new(Check::Serial, case, last, format!("refusals: [{}]", join(reasons, ", ")), join(lines, "\n"))
}
