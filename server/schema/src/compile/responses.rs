//! How a method's items fill its response.

use leadkey_store::Text;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use super::methods::MethodCompiler;
use super::{already_reported, ensure};
use crate::expr::Predicate;
use crate::problem::{Checked, Issue, refuse};
use crate::types::{Field, Role};
use crate::{Entity, EntityId, List, Operation, Output, Response, Selection, Step};

impl MethodCompiler<'_> {
    pub fn response(&self, operation: &mut Operation) -> Checked<Response> {
        let message = self.descriptor.output();
        let response = match operation {
            Operation::Search(search) => self.search_response(&message, search),
            _ => self.fill(&message, operation),
        };
        let response = response.map_err(|issue| issue.near("returns"))?;
        Ok(Response { omitted: self.omitted(&response)?, ..response })
    }

    /// The fields that `omit` names in the response's entities.
    fn omitted(&self, response: &Response) -> Checked<Vec<(EntityId, usize)>> {
        let schema = &self.compiler.schema;
        let of_output = |output: &Output| {
            let (entity, fields) = (output.entity, &schema.messages[schema[output.entity].message].fields);
            fields.iter().enumerate().map(move |(at, field)| ((entity, at), field.name.as_str()))
        };
        let fields: Vec<_> = response.outputs.iter().flat_map(of_output).collect();
        let known = || fields.iter().map(|(_, name)| *name);
        if let Some(name) = self.omit.iter().find(|name| !known().any(|known| known == *name)) {
            return Err(
                Issue::unknown(format!("the response has no field `{name}` to omit"), name, known()).near("omit")
            );
        }
        Ok(fields.iter().filter(|(_, name)| self.omit.iter().any(|it| it == name)).map(|(id, _)| *id).collect())
    }

    /// The attributes that a read of an index can do without: they are omitted, and nothing tests them.
    pub fn unneeded<'e>(&self, entity: &'e Entity, selection: &Selection, index: Option<usize>) -> Vec<&'e Text> {
        let key = entity.key_in(index).unwrap_or(&entity.key);
        let tested = [&selection.sort, &selection.filter, &key.when].map(Predicate::places).concat();
        let is_unneeded = |(at, field): &(usize, &Field)| {
            self.omit.iter().any(|name| *name == field.name)
                && field.role == Role::Unspecified
                && !key.fields.contains(at)
                && !entity.key.fields.contains(at)
                && tested.iter().all(|place| place.field != *at)
        };
        entity.fields.iter().enumerate().filter(is_unneeded).flat_map(|(_, field)| field.attributes()).collect()
    }

    fn fill(&self, message: &MessageDescriptor, operation: &mut Operation) -> Checked<Response> {
        if let Operation::Watch(watch) = operation {
            return self.change_response(watch);
        }
        let message_name = message.name();
        let mut response = Response::default();
        let mut named_outputs = Vec::new();
        if let Some(entity) = self.entity_of(message)? {
            named_outputs.push((
                message_name.to_owned(),
                Output { entity, number: None, member: None, repeated: false, steps: Vec::new() },
            ));
        } else {
            for field in message.fields() {
                let is_status =
                    field.kind().as_message().is_some_and(|message| message.full_name() == "google.rpc.Status");
                match operation {
                    Operation::List(_)
                        if field.name() == "next_page_token" && field.kind() == Kind::String && !field.is_list() =>
                    {
                        response.next_page_token = Some(field.number());
                    }
                    Operation::Write(writes)
                        if writes.independent && is_status && field.is_list() && response.statuses.is_none() =>
                    {
                        response.statuses = Some(field.number());
                    }
                    _ => named_outputs.extend(self.outputs(&field)?),
                }
            }
        }
        match operation {
            Operation::List(list) => self.check_list(list, &named_outputs, &response)?,
            Operation::Search(_) | Operation::Watch(_) => {}
            Operation::Get(step) => {
                self.assign_steps(std::slice::from_mut(step), &mut named_outputs)?;
                // One item that is missing is NOT_FOUND, which is an answer too.
                if step.for_each.is_some() {
                    self.check_returned(step)?;
                }
            }
            Operation::GetTogether(steps) => {
                self.assign_steps(steps, &mut named_outputs)?;
                steps.iter().try_for_each(|step| self.check_returned(step))?;
            }
            Operation::Write(writes) => {
                ensure!(
                    !writes.independent
                        || (response.statuses.is_some()
                            && named_outputs.iter().all(|(_, output)| output.number.is_some())),
                    "`{message_name}` has no place for the outcome of each write",
                    "add `repeated google.rpc.Status statuses`, and import google/rpc/status.proto",
                );
                self.assign_steps(&mut writes.steps, &mut named_outputs)?;
            }
        }
        response.outputs = named_outputs.into_iter().map(|(_, output)| output).collect();
        Ok(response)
    }

    pub fn entity_of(&self, message: &MessageDescriptor) -> Checked<Option<EntityId>> {
        self.compiler.entity_ids.get(message.full_name()).map(|id| id.ok_or_else(already_reported)).transpose()
    }

    /// A field of an entity's type, or of a message that is one oneof of entities.
    pub fn outputs(&self, field: &FieldDescriptor) -> Checked<Vec<(String, Output)>> {
        let unfilled = || {
            let message = format!("nothing fills `{}` of `{}`", field.name(), field.parent_message().name());
            Issue::new(message, "a response holds the method's entities, and a list's `next_page_token`")
        };
        let entity =
            |field: &FieldDescriptor| field.kind().as_message().map_or(Ok(None), |message| self.entity_of(message));
        let output = |name: &str, entity, member| {
            (
                name.to_owned(),
                Output { entity, number: Some(field.number()), member, repeated: field.is_list(), steps: Vec::new() },
            )
        };
        if let Some(entity) = entity(field)? {
            return Ok(vec![output(field.name(), entity, None)]);
        }
        let kind = field.kind();
        let wrapper =
            kind.as_message().filter(|wrapper| wrapper.fields().len() > 0 && !field.is_map()).ok_or_else(unfilled)?;
        let member = |member: FieldDescriptor| {
            let entity = entity(&member)?.filter(|_| member.containing_oneof().is_some()).ok_or_else(unfilled)?;
            Ok(output(member.name(), entity, Some(member.number())))
        };
        wrapper.fields().map(member).collect()
    }

    /// Each entity that is read has one place, and no other has any.
    pub fn check_places(&self, selections: &[Selection], outputs: &[(String, Output)]) -> Checked<()> {
        for (field, output) in outputs {
            let name = &self.compiler.schema[output.entity].name;
            let is_read = selections.iter().any(|selection| selection.entity == output.entity);
            ensure!(
                is_read,
                "the response's `{field}` is a `{name}`, which the method does not read",
                "add `entity: \"{name}\"`"
            );
        }
        for selection in selections {
            let name = &self.compiler.schema[selection.entity].name;
            let places = outputs.iter().filter(|(_, output)| output.entity == selection.entity).count();
            ensure!(places == 1, "the response has {places} places for `{name}`", "give it one field of that type");
        }
        Ok(())
    }

    fn check_list(&self, list: &List, outputs: &[(String, Output)], response: &Response) -> Checked<()> {
        self.check_places(&list.selections, outputs)?;
        ensure!(
            list.page_token.is_some() == response.next_page_token.is_some(),
            "`page_token` and `next_page_token` go together",
            "put `string page_token` in the request and `string next_page_token` in the response",
        );
        Ok(())
    }

    fn check_returned(&self, get: &Step) -> Checked<()> {
        let name = &self.compiler.schema[get.entity].name;
        ensure!(
            get.returned,
            "the `get` of `{name}` has no effect: the response has no place for it, and finding nothing refuses nothing",
            "give the response a field of type `{name}`, or write `check: {{ entity: \"{name}\" }}` as a step to require the item",
        );
        Ok(())
    }

    /// A field named like a step holds that step's items. Any other holds those of the remaining steps of its entity.
    fn assign_steps(&self, steps: &mut [Step], outputs: &mut [(String, Output)]) -> Checked<()> {
        let names: Vec<String> = outputs.iter().map(|(name, _)| name.clone()).collect();
        for (field, output) in outputs {
            let name = &self.compiler.schema[output.entity].name;
            let of_entity = || (0..steps.len()).filter(|at| steps[*at].entity == output.entity);
            output.steps = of_entity().filter(|at| steps[*at].name == *field).collect();
            if output.steps.is_empty() {
                output.steps = of_entity().filter(|at| !names.iter().any(|name| steps[*at].name == name)).collect();
            }
            if output.steps.iter().any(|at| steps[*at].verb.writes()) {
                output.steps.retain(|at| steps[*at].verb.writes());
            }
            match output.steps[..] {
                [] => {
                    return refuse(
                        format!("no step fills the response's `{field}`"),
                        format!("act on `{name}`, or return what the method acts on"),
                    );
                }
                [only] if steps[only].for_each.is_none() => {}
                _ => ensure!(
                    output.repeated,
                    "several items would fill the response's `{field}`",
                    "make it a repeated field, or name it like one step"
                ),
            }
            output.steps.iter().for_each(|at| steps[*at].returned = true);
        }
        Ok(())
    }
}
