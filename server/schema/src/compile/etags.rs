//! Gives each etag or version in a request to exactly one step, so that none goes unchecked.

use super::methods::Planner;
use crate::expr::Expr;
use crate::problem::Checked;
use crate::{Binding, Step, Verb};

/// A value of the request that could be a condition of a step.
struct Offer {
    step: usize,
    source: Expr,
    binding: Checked<Binding>,
    standing: Standing,
}

#[derive(PartialEq)]
enum Standing {
    /// Such as `order_etag`, for the step `order`.
    Named,
    /// Inside a value of the step's entity.
    Entitys,
    Plain,
}

impl Planner<'_> {
    /// The etags and versions that guard each step. The steps have their values.
    pub fn guards(&self, steps: &[Step]) -> Vec<(usize, Expr, Checked<Binding>)> {
        let writes = steps.iter().any(|step| step.verb != Verb::Get);
        let offers = Vec::from_iter((0..steps.len()).filter(|_| writes).flat_map(|at| self.offers(at, &steps[at])));
        let chosen = Vec::from_iter(offers.iter().map(|offer| self.is_chosen(offer, &offers, steps)));
        let chosen = offers.into_iter().zip(chosen).filter(|(_, is_chosen)| *is_chosen);
        chosen.map(|(offer, _)| (offer.step, offer.source, offer.binding)).collect()
    }

    fn offers(&self, at: usize, step: &Step) -> Vec<Offer> {
        let (entity, mut offers) = (&self.compiler.schema[step.entity], Vec::new());
        let Ok(inputs) = self.inputs_of(step) else { return offers };
        for field in entity.etag.into_iter().chain(entity.version) {
            let name = &entity.fields[field].name;
            let fits = |source: &Expr| matches!(source, Expr::Each(_)) || step.for_each.is_none();
            let inside = inputs.in_whole(field).filter(fits);
            let alias = || inputs.by_name("etag").filter(|_| entity.etag == Some(field));
            let beside = match inputs.by_name(&format!("{}_{name}", step.name)) {
                Some(named) => Some((named, Standing::Named)),
                None => {
                    inputs.by_name(name).or_else(alias).filter(|it| fits(it) && Some(it) != inside.as_ref()).map(|it| {
                        let is_own = matches!(it, Expr::Request(_)) && self.is_the_request(step);
                        (it, if is_own { Standing::Entitys } else { Standing::Plain })
                    })
                }
            };
            for (source, standing) in beside.into_iter().chain(inside.map(|it| (it, Standing::Entitys))) {
                offers.push(Offer { step: at, binding: inputs.bind(field, source.clone()), source, standing });
            }
        }
        offers
    }

    fn is_chosen(&self, offer: &Offer, offers: &[Offer], steps: &[Step]) -> bool {
        let alike = Vec::from_iter(offers.iter().filter(|other| other.source == offer.source));
        // The etag in one entity is never for another, even where its own step is a create and takes none.
        let is_owned = alike.iter().any(|other| other.standing == Standing::Entitys);
        let may_take =
            |it: &&&Offer| steps[it.step].verb != Verb::Create && (!is_owned || it.standing != Standing::Plain);
        let rank = |it: &&&Offer| {
            let (step, is_get) = (&steps[it.step], steps[it.step].verb == Verb::Get);
            let mut rivals = alike.iter().filter(may_take).map(|other| &steps[other.step]);
            let is_outranked =
                rivals.any(|rival| (is_owned || rival.verb != Verb::Get) && self.outranks(rival, step, steps));
            (
                it.standing != Standing::Named,
                is_get && !is_owned,
                is_outranked,
                is_get,
                is_owned && step.values.is_empty(),
            )
        };
        alike.iter().filter(may_take).min_by_key(rank).is_some_and(|best| std::ptr::eq(*best, offer))
    }
}
