//! A history, one call after another: plainly, and in the way of its variant.

use super::connection::{Connection, Manner};
use super::world::{Answer, World};
use crate::case::{BATCHED, Call, Caller, Case, Planted, Variant};
use crate::finding::{Check, Finding};
use crate::model::{Model, visible};
use crate::schema::Operation;
use crate::value::{Value, child};

pub struct Run {
    /// Without etags. An unspecified call was not sent, and has none. It ends at the first finding.
    pub answers: Vec<Option<Answer>>,
    pub finding: Option<Finding>,
    pub model: Model,
}

pub async fn run(link: &Connection<'_>, case: &Case, planted: &[Planted], history: &[Call], variant: &Variant) -> Run {
    let mut world = World::new(Model::new(&case.schema, planted));
    let (mut answers, mut finding) = (Vec::new(), None);
    let mut unrepeated: Option<(Call, Answer)> = None;
    for call in history {
        let sent = Call { request: world.to_real(&call.request), ..*call };
        let judged = world.as_sent(call, &sent.request);
        if world.model.evaluate(&case.schema, &judged).is_err() {
            answers.push(None);
            continue;
        }
        let method = &case.schema.methods[&call.method];
        let manner = Manner {
            keyed: *variant == Variant::Keyed && method.writes(),
            capped: *variant == Variant::Capped && method.writes(),
        };
        let mut validated = None;
        if *variant == Variant::Validated && method.request.has("validate_only") {
            let mut request = sent.request.as_map().clone();
            request.insert("validate_only", Value::Bool(true));
            validated = Some(link.send(&Call { request: Value::Map(request), ..sent }, manner).await);
        }
        let answer = match variant {
            Variant::Batched if case.schema.methods.contains_key(&(call.method + BATCHED)) => {
                link.send_batched(&sent).await
            }
            _ => link.send(&sent, manner).await,
        };
        let Ok(verdict) = world.judge(&case.schema, &judged, &answer) else { unreachable!("it was just evaluated") };

        if let Some(validated) = validated.map(without_etags).filter(|it| *it != without_etags(answer.clone())) {
            finding = Some(Finding::of_call(Check::Validated, case, call, &without_etags(answer.clone()), &validated));
        } else if !verdict.agrees {
            finding = Some(Finding::of_verdict(case, call, &verdict));
        } else if manner.keyed && is_all_applied(&answer) {
            finding = repeat_with_scope(link, case, &sent, &answer).await;
            // The repeat of an earlier call, now that others have come between.
            if let Some((earlier, first)) = unrepeated.replace((sent, answer)).filter(|(it, _)| it.id % 3 == 0) {
                let again = link.send(&earlier, manner).await;
                if again != first {
                    finding = Some(Finding::of_call(Check::Repeated, case, &earlier, &first, &again));
                }
            }
        }
        answers.push(Some(without_etags(verdict.answer)));
        if let Some(finding) = &mut finding {
            finding.detail += &format!(" {}", link.message.borrow());
            break;
        }
    }
    Run { answers, finding, model: world.model }
}

/// A new etag differs from call to call.
fn without_etags(mut answer: Answer) -> Answer {
    answer.iter_mut().for_each(|response| response.remove_all("etag"));
    answer
}

/// A repeated batch would try its refused writes again.
fn is_all_applied(answer: &Answer) -> bool {
    let statuses = answer.as_ref().map(|response| response.as_map().get("statuses").map_or(&[][..], Value::as_list));
    statuses.is_ok_and(|statuses| statuses.iter().all(|status| status.as_text() == "OK"))
}

/// A repeat by a caller who now has the scope must show the first response, and what was hidden in it.
async fn repeat_with_scope(link: &Connection<'_>, case: &Case, sent: &Call, first: &Answer) -> Option<Finding> {
    let method = &case.schema.methods[&sent.method];
    // An item that the call removed, expired, or changed after a step read it shows only its key.
    let may_show_keys = method.steps.iter().any(|step| step.operation == Operation::Delete)
        || first.as_ref().is_ok_and(|response| response.to_string().contains("expire_time"))
        || names_a_book_twice(sent);
    if sent.caller.has_scope || may_show_keys {
        return None;
    }
    let repeat = Call { caller: Caller { has_scope: true, ..sent.caller }, ..sent.clone() };
    let again = link.send(&repeat, Manner { keyed: true, capped: false }).await;
    let again = again.map(|response| Value::Map(visible(&method.response, response.as_map(), sent.caller)));
    (again != *first).then(|| Finding::of_call(Check::Repeated, case, sent, first, &again))
}

fn names_a_book_twice(call: &Call) -> bool {
    let mut rest = call.request.as_map().clone();
    rest.remove("other_id").is_some_and(|other| Value::Map(rest).to_string().contains(&format!("{other}")))
}

/// The items of the variant's run.
pub fn planted_for_variant(case: &Case) -> Vec<Planted> {
    let mut planted = case.planted.clone();
    for item in planted.iter_mut().filter(|_| case.variant == Variant::Hidden) {
        let entity = case.schema.entity(item.entity);
        let shown = visible(entity, &item.fields, Caller { tenant: 0, has_scope: false });
        let had_secret = item.fields.contains_key("secret");
        item.fields = shown;
        if entity.has("secret") && !had_secret {
            item.fields.insert("secret", Value::text("a"));
        }
    }
    planted
}

/// The calls of the variant's run.
pub fn history_for_variant(case: &Case) -> Vec<Call> {
    let mut history = case.history.clone();
    let Variant::Leaf(id, path) = &case.variant else { return history };
    let (Some(method), Some((leaf, parents))) = (case.schema.methods.get(id), path.names.split_last()) else {
        return history;
    };
    for call in history.iter_mut().filter(|call| call.method == *id) {
        let Value::Map(request) = &mut call.request else { continue };
        let roots = match method.for_each().filter(|_| path.in_element).and_then(|list| request.get_mut(list.name)) {
            Some(Value::List(elements)) => Vec::from_iter(elements),
            _ => vec![&mut call.request],
        };
        for root in roots {
            if let Value::Map(root) = root {
                parents.iter().fold(root, |map, name| child(map, name)).remove(leaf);
            }
        }
    }
    history
}
