//! Unique values whose marker does not name their item.

use leadkey_planner::stored::Claim;
use leadkey_store::{Item, ItemKey, Result};

use super::{Finding, Located, Problem};
use crate::Job;

/// Each with its marker, where there is one.
pub async fn unmarked<'a>(job: &Job<'_>, claims: Vec<Claim<'a>>) -> Result<Vec<(Claim<'a>, Option<Item>)>> {
    let markers = job.get_all(claims.iter().map(|claim| &claim.marker)).await?;
    let unmarked = claims.into_iter().filter_map(|claim| {
        let marker = markers.get(&claim.marker);
        (claim.holder(marker).as_ref() != Some(&claim.item)).then(|| (claim, marker.cloned()))
    });
    Ok(unmarked.collect())
}

pub fn duplicate(claim: &Claim<'_>, holder: &ItemKey) -> Finding {
    finding(claim, Problem::Duplicate, format_args!("is also that of {}", Located(holder)))
}

/// The value itself is left out, as it may be guarded by scopes.
pub fn finding(claim: &Claim<'_>, problem: Problem, detail: std::fmt::Arguments<'_>) -> Finding {
    let detail = format!("its unique `{}` {detail}", claim.field_name());
    let finding = Finding::new(problem, claim.item.clone(), Some(claim.entity.name.clone()), detail);
    Finding { attribute: Some(claim.field_name().into()), ..finding }
}
