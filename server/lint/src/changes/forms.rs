//! The present and former forms of a key or a field, in two schemas.

use leadkey_schema::types::{Field, Type};
use leadkey_schema::{Entity, Key, Part};

use super::{Applies, At, BACKFILL, Comparison, Structure, Upkeep, backfill};
use crate::site::Site;

/// The present form, and then any former one.
pub fn of_key(key: &Key) -> impl Iterator<Item = &Key> + Clone {
    [key].into_iter().chain(key.formerly.as_ref().map(|former| &former.form))
}

pub fn of_field(field: &Field) -> impl Iterator<Item = &Field> + Clone {
    [field].into_iter().chain(field.formerly.as_ref().map(|former| &former.form))
}

/// Whether two fields put a value in the same attribute, in the same way.
pub fn is_same_form(a: &Field, b: &Field) -> bool {
    a.attribute == b.attribute && a.as_json == b.as_json && is_same_shape(&a.ty, &b.ty)
}

fn is_same_shape(a: &Type, b: &Type) -> bool {
    match (a, b) {
        (Type::Scalar(a), Type::Scalar(b)) | (Type::Set(a), Type::Set(b)) => {
            a.kind() == b.kind() && a.storage == b.storage
        }
        (Type::List(a), Type::List(b)) | (Type::Map(_, a), Type::Map(_, b)) => is_same_shape(a, b),
        _ => a.kind() == b.kind(),
    }
}

/// Which form of the new schema reads each form of the old one, where 0 is the present and 1 the former.
pub struct Match {
    pub present: Option<usize>,
    /// Where the old schema has a former form.
    pub former: Option<Option<usize>>,
}

impl Match {
    pub fn new<'a, T: 'a>(
        old: impl Iterator<Item = &'a T>,
        new: impl Iterator<Item = &'a T> + Clone,
        reads: impl Fn(&T, &T) -> bool,
    ) -> Self {
        let mut readers = old.map(|old| new.clone().position(|new| reads(old, new)));
        Self { present: readers.next().flatten(), former: readers.next() }
    }

    /// Whether the new schema knows only the old one's former form, as after a rollback.
    pub fn is_behind(&self) -> bool {
        self.present.is_none() && self.former.flatten().is_some()
    }
}

impl Comparison<'_> {
    /// Notes how far the new schema's move has come, and whether it gives up one that the old schema began.
    pub(super) fn moves(&mut self, (was, old_part): (&Entity, Part), (is, part): (&Entity, Part), matched: &Match) {
        let (old_move, new_move) = (Structure::Move(was.id, old_part), Structure::Move(is.id, part));
        let at = || At::New(Site::message(&is.descriptor).near("formerly"));
        if is.former_parts().any(|former| former == part) {
            let upkeep = match (matched.present, matched.former) {
                (Some(0), Some(Some(1))) => Upkeep::Same(old_move),
                (Some(0), _) => Upkeep::Absent,
                _ => Upkeep::Undone,
            };
            self.upkeep.push((new_move, upkeep));
            if !matches!(upkeep, Upkeep::Same(_)) {
                let message = format!("`{}` has items to move", new_move.name(self.new.schema));
                let hint = format!("run {} after the rollout, and then remove `formerly`", backfill(self.new, is, ""));
                self.report(BACKFILL, at(), message, hint);
            }
        }
        if matched.present.is_some() && matched.former == Some(None) {
            let message =
                format!("a former form is no longer read, so `{}` must have finished", old_move.name(self.old.schema));
            let hint = format!("before the rollout, run {} with the deployed schema", backfill(self.old, was, ""));
            self.report(BACKFILL, at(), message, hint).applies = Applies::UnlessFinished(old_move);
        }
    }
}
