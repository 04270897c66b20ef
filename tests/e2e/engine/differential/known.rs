//! The differences that are settled in the engine's favour. `docs/testing.md` gives the grounds for each.

use leadkey_store::{Condition, Error, Operand, Scan, Value};

use super::Difference;
use super::operation::Operation;

pub type Explain = fn(&Difference<'_>) -> Option<&'static str>;

const EITHER_REFUSAL: &str = "known: a request that is invalid and also fails its condition";

pub fn dynoxide(difference: &Difference<'_>) -> Option<&'static str> {
    let Difference { operation, ours, theirs } = difference;
    let query = matches!(operation, Operation::Query(_));
    let without_index = |units: &[(_, _, f64, f64)]| Vec::from_iter(units.iter().map(|each| (each.2, each.3)));
    match operation {
        _ if difference.refused("changes key attribute") => Some("known: an update of a key attribute"),
        _ if difference.refused("bytes; the limit is") && (query || difference.refused("index `")) => {
            Some("known: the length of an index key or of a query's bound")
        }
        _ if difference.refused("is empty") && query => Some("known: an empty key in a query"),
        _ if difference.is_invalid_and_failed() => Some(EITHER_REFUSAL),
        _ if difference.refused("an operand holds") || difference.refused("its operator does not take") => {
            Some("known: an invalid operand that the item gives no reason to use")
        }
        Operation::Scan(Scan { index: Some(index), .. })
            if index == "local"
                && ours.same_effect(theirs)
                && without_index(&ours.units) == without_index(&theirs.units) =>
        {
            Some("known: a scan of a local index is billed to the table")
        }
        _ => None,
    }
}

pub fn moto(difference: &Difference<'_>) -> Option<&'static str> {
    let Difference { operation, ours, theirs } = difference;
    match (operation, &theirs.items) {
        _ if difference.is_invalid_and_failed() => Some(EITHER_REFUSAL),
        (Operation::Write(_) | Operation::Transact(..), Err(Error::Unknown(_) | Error::Failed(_))) => {
            Some("known: moto crashes on some expressions over values of another type")
        }
        (_, Err(Error::Invalid(_))) if ours.refusal().is_some() => {
            Some("known: moto keeps part of an update that it refuses")
        }
        (Operation::TransactGet(_) | Operation::BatchPut(..), Ok(_)) if difference.refused("twice") => {
            Some("known: one item twice in a batch or a read transaction")
        }
        (_, Ok(_)) if difference.refused("parent does not exist") => {
            Some("known: an update inside a value that is no map or list")
        }
        _ if [ours, theirs].iter().any(|outcome| matches!(outcome.items, Err(Error::ConditionFailed(_))))
            && operation.writes().iter().flat_map(|write| &write.condition).any(mixes_types) =>
        {
            Some("known: a condition over values of different types")
        }
        _ => None,
    }
}

/// Whether a condition can meet a value of another type than its operand's, which moto leaves to Python.
fn mixes_types(condition: &Condition) -> bool {
    match condition {
        Condition::Compare(Operand::Path(path), ..) => path.attribute == "any" || !path.nested.is_empty(),
        Condition::Contains(_, part) => !matches!(part, Value::S(_)),
        Condition::And(each) | Condition::Or(each) => each.iter().any(mixes_types),
        Condition::Not(inner) => mixes_types(inner),
        _ => false,
    }
}

impl Difference<'_> {
    fn refused(&self, reason: &str) -> bool {
        self.ours.refusal().is_some_and(|refusal| refusal.contains(reason))
    }

    fn is_invalid_and_failed(&self) -> bool {
        let outcomes = (&self.ours.items, &self.theirs.items);
        matches!(
            outcomes,
            (Err(Error::Invalid(_)), Err(Error::ConditionFailed(_)))
                | (Err(Error::ConditionFailed(_)), Err(Error::Invalid(_)))
        ) && self.ours.stored == self.theirs.stored
    }
}
