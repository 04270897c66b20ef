//! Whether stubs generated from the old files still understand, and are understood by, the new ones.

use prost_reflect::{EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor};

use super::{At, BREAKS, Comparison};
use crate::site::Site;

impl Comparison<'_> {
    /// Reports each pair of messages once, and gives whether they are alike.
    pub(super) fn message(&mut self, was: &MessageDescriptor, is: &MessageDescriptor) -> bool {
        let pair = (was.full_name().to_owned(), is.full_name().to_owned());
        if let Some(is_alike) = self.messages.get(&pair) {
            return *is_alike;
        }
        // A message may hold itself.
        self.messages.insert(pair.clone(), true);
        let unlike = was.fields().filter(|field| !self.wire_field(field, is)).count();
        self.messages.insert(pair, unlike == 0);
        unlike == 0
    }

    fn wire_field(&mut self, was: &FieldDescriptor, message: &MessageDescriptor) -> bool {
        let (name, number) = (format!("`{}` of `{}`", was.name(), was.parent_message().name()), was.number());
        let is_newly_named = |is: &FieldDescriptor| was.parent_message().get_field_by_name(is.name()).is_none();
        let Some(is) =
            message.get_field_by_name(was.name()).or_else(|| message.get_field(number).filter(is_newly_named))
        else {
            let hint = "keep it, with `[deprecated = true]`, until no caller uses it";
            self.report(BREAKS, At::Old(Site::field(was)), format!("{name} is gone"), hint);
            return false;
        };
        let (change, hint) = if is.number() != number {
            (format!("was field {number}, and is now {}", is.number()), format!("give it the number {number} again"))
        } else if !self.is_same_type(was, &is) {
            (
                format!("was `{}`, and is now `{}`", type_of(was), type_of(&is)),
                "keep the type, and add a field with a new number".into(),
            )
        } else if let Some(other) = newly_exclusive(was, &is) {
            (
                format!("is now in a oneof with `{}`, which callers may set beside it", other.name()),
                "keep them apart".into(),
            )
        } else {
            return match (was.kind(), is.kind()) {
                (Kind::Message(was), Kind::Message(is)) => self.message(&was, &is),
                (Kind::Enum(was), Kind::Enum(is)) => self.enumeration(&was, &is),
                _ => true,
            };
        };
        self.report(BREAKS, At::New(Site::field(&is)), format!("{name} {change}"), hint);
        false
    }

    /// A wider integer of the same encoding holds every value that old callers know.
    fn is_same_type(&self, was: &FieldDescriptor, is: &FieldDescriptor) -> bool {
        let is_well_known = |message: &MessageDescriptor| message.full_name().starts_with("google.");
        (was.is_list(), was.is_map()) == (is.is_list(), is.is_map())
            && match (was.kind(), is.kind()) {
                (Kind::Message(was), Kind::Message(is)) => {
                    was.full_name() == is.full_name() || !(is_well_known(&was) || is_well_known(&is))
                }
                (Kind::Enum(_), Kind::Enum(_))
                | (Kind::Int32, Kind::Int64)
                | (Kind::Uint32, Kind::Uint64 | Kind::Int64)
                | (Kind::Sint32, Kind::Sint64) => true,
                (was, is) => was == is,
            }
    }

    fn enumeration(&mut self, was: &EnumDescriptor, is: &EnumDescriptor) -> bool {
        let before = self.found.len();
        for value in was.values() {
            let (name, number) = (format!("`{}` of `{}`", value.name(), was.name()), value.number());
            let is_renamed = is.get_value(number).is_some_and(|now| was.get_value_by_name(now.name()).is_none());
            match is.get_value_by_name(value.name()) {
                Some(now) if now.number() != number => {
                    let (at, message) = (
                        Site::new(&now.parent_file(), now.path()),
                        format!("{name} was {number}, and is now {}", now.number()),
                    );
                    self.report(BREAKS, At::New(at), message, format!("give it the number {number} again"));
                }
                None if !is_renamed => {
                    let at = Site::new(&value.parent_file(), value.path());
                    self.report(BREAKS, At::Old(at), format!("{name} is gone"), "keep it, with `[deprecated = true]`");
                }
                _ => {}
            }
        }
        self.found.len() == before
    }
}

fn newly_exclusive(was: &FieldDescriptor, is: &FieldDescriptor) -> Option<FieldDescriptor> {
    let was_free_of = |other: &FieldDescriptor| {
        let other = was.parent_message().get_field(other.number()).filter(|other| other != was);
        other
            .is_some_and(|other| was.containing_oneof().is_none() || other.containing_oneof() != was.containing_oneof())
    };
    is.containing_oneof()?.fields().find(was_free_of)
}

fn type_of(field: &FieldDescriptor) -> String {
    let name = match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            return format!(
                "map<{}, {}>",
                type_of(&entry.map_entry_key_field()),
                type_of(&entry.map_entry_value_field())
            );
        }
        Kind::Message(message) => message.full_name().into(),
        Kind::Enum(values) => values.full_name().into(),
        scalar => format!("{scalar:?}"),
    };
    if field.is_list() { format!("repeated {name}") } else { name }
}
