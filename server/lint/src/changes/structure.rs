//! The things that stay right only if every writer of an entity keeps them up.

use leadkey_schema::{Entity, EntityId, Operation, Part, Schema};

/// What the name of a table key's move starts with.
pub const KEY_MOVE: &str = "move-key:";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Structure {
    /// The entity's key in this one among its table's indexes.
    Index(EntityId, usize),
    Unique(EntityId, usize),
    /// An etag or a version.
    Guard(EntityId, usize),
    /// That no item has the former form.
    Move(EntityId, Part),
}

/// What another schema does for a structure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Upkeep {
    /// It keeps up the same, and this is the structure there.
    Same(Structure),
    /// Whatever it has stored is right already, as for an index on an attribute that items have anyway.
    Implicit,
    /// Its stored items may lack the structure, but it can serve on while they are backfilled.
    Absent,
    /// It undoes the structure for as long as it serves.
    Undone,
}

impl Structure {
    pub fn all_of(entity: &Entity) -> impl Iterator<Item = Self> {
        let id = entity.id;
        (entity.indexes.iter().filter_map(move |key| Some(Self::Index(id, key.index?))))
            .chain(entity.unique.iter().map(move |field| Self::Unique(id, *field)))
            .chain(entity.etag.into_iter().chain(entity.version).map(move |field| Self::Guard(id, field)))
            .chain(entity.former_parts().map(move |part| Self::Move(id, part)))
    }

    pub fn entity(self) -> EntityId {
        let (Self::Index(id, _) | Self::Unique(id, _) | Self::Guard(id, _) | Self::Move(id, _)) = self;
        id
    }

    /// Such as `index:Order.ByStatus`. No two structures of a schema share one.
    pub fn name(self, schema: &Schema) -> String {
        let entity = &schema[self.entity()];
        let has_namesake = schema.entities.iter().any(|other| other.id != entity.id && other.name == entity.name);
        let owner = if has_namesake { entity.descriptor.full_name() } else { &entity.name };
        let (index, field) =
            (|at: usize| &schema.table_of(entity).indexes[at].name, |at: usize| &entity.fields[at].name);
        match self {
            Self::Index(_, at) => format!("index:{owner}.{}", index(at)),
            Self::Unique(_, at) => format!("unique:{owner}.{}", field(at)),
            Self::Guard(_, at) => format!("guard:{owner}.{}", field(at)),
            Self::Move(_, Part::Key(None)) => format!("{KEY_MOVE}{owner}"),
            Self::Move(_, Part::Key(Some(at))) => format!("move-index:{owner}.{}", index(at)),
            Self::Move(_, Part::Field(at)) => format!("move:{owner}.{}", field(at)),
        }
    }

    /// Whether the operation would give wrong answers until the structure is whole. A scan could meet an item that is
    /// being moved twice, or not at all.
    pub fn is_needed_by(self, operation: &Operation) -> bool {
        operation.entities().contains(&self.entity())
            && match self {
                Self::Index(_, index) => operation.index() == Some(index),
                Self::Move(_, Part::Key(index)) => operation.list().is_some_and(|it| it.scan && it.index == index),
                _ => false,
            }
    }
}
