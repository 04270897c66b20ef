//! The field that holds an entity's tenant. Only the user can say which it is.

use std::collections::BTreeSet;

use super::entity::Entity;
use super::keys::Part;
use super::roles::Role;
use super::shapes::Shape;

/// The fields that could be made the tenant, of those that `is_wanted` takes.
pub fn possible<'e, 'a: 'e>(
    entities: impl Iterator<Item = &'e Entity<'a>>,
    is_wanted: impl Fn(&str) -> bool,
) -> BTreeSet<&'e str> {
    let of_entity = |entity: &'e Entity<'a>| {
        (0..entity.columns.len()).filter(|at| entity.can_own(*at)).map(|at| entity.columns[at].name.as_str())
    };
    entities.flat_map(of_entity).filter(|name| is_wanted(name)).collect()
}

impl Entity<'_> {
    pub fn tenant(&self) -> Option<usize> {
        self.columns.iter().position(|column| column.role == Some(Role::Tenant))
    }

    pub fn is_owned_by(&self, name: &str) -> bool {
        self.tenant().is_some_and(|at| self.is_called(at, name))
    }

    pub fn choose_tenant(&mut self, wanted: &[String]) {
        let named = |name: &String| (0..self.columns.len()).find(|at| self.is_called(*at, name) && self.can_own(*at));
        let Some(at) = wanted.iter().find_map(named) else {
            return self.decisions.push("It has no field that --tenant names, so only an administrator reaches it. If it belongs to no tenant, move its methods to the other services.".into());
        };
        let column = &mut self.columns[at];
        column.role = Some(Role::Tenant);
        let unowned = column.values.iter().filter(|value| value.is_none()).count();
        if unowned > 0 && !self.key.partition_columns().contains(&at) {
            let (all, name) = (self.rows.len(), &column.name);
            self.decisions.push(format!("{unowned} of {all} sampled items have no `{name}`, so no tenant sees them."));
        }
    }

    /// A tenant is text or an integer that is never empty, in an attribute or in the table's partition key.
    fn can_own(&self, at: usize) -> bool {
        let column = &self.columns[at];
        let may_be_empty =
            |part: &Part| matches!(part, Part::Field { column, may_be_empty: true, .. } if *column == at);
        matches!(column.shape, Shape::Text | Shape::Integer)
            && column.role != Some(Role::Shard)
            && !self.keys().flat_map(|key| key.parts()).any(may_be_empty)
            && (column.attribute.is_some() || self.key.partition_columns().contains(&at))
    }

    fn is_called(&self, at: usize, name: &str) -> bool {
        self.columns[at].name == name || self.columns[at].attribute.is_some_and(|attribute| attribute == name)
    }
}
