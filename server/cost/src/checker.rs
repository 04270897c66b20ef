//! Checks the traffic file against the schema. A key that would have no effect is refused, as is one that is needed and
//! missing.

use std::collections::{HashMap, HashSet};

use leadkey_schema::{Entity, EntityId, Method, Operation, Schema, Step, Verb};
use leadkey_store::limits::ITEM_BYTES;

use super::traffic::{Calls, Items, Traffic};
use super::typical::Typical;
use super::{DAY_SECONDS, Mistake, Typicals};

/// What stands in an item for a value that is kept as an object: its name, size and digest.
const REFERENCE_BYTES: usize = 110;

/// Things by their full name, and by each end of it.
struct Index<'a, T>(HashMap<&'a str, Vec<(&'a str, &'a T)>>);

impl<'a, T> Index<'a, T> {
    fn new(things: impl Iterator<Item = (&'a str, &'a T)>) -> Self {
        let mut index = HashMap::<_, Vec<_>>::new();
        for (full, thing) in things {
            let ends = full.match_indices(['.', '/']).map(|(at, _)| &full[at + 1..]);
            ends.chain([full]).for_each(|end| index.entry(end).or_default().push((full, thing)));
        }
        Self(index)
    }

    fn find(&self, section: &str, name: &str) -> Result<&'a T, Mistake> {
        match self.0.get(name).map_or(&[][..], Vec::as_slice) {
            [(_, only)] => Ok(only),
            [] => Err(unknown(section, name, self.0.keys().copied().filter(|end| !end.contains(['.', '/'])))),
            several => Err(format!(
                "{section}: `{name}` could be any of {}; quote the whole name",
                leadkey_lint::listed(several.iter().map(|(full, _)| full))
            )
            .into()),
        }
    }
}

fn unknown<'a>(section: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Mistake {
    let mut known = Vec::from_iter(known.map(String::from));
    known.sort_unstable();
    Mistake::Unknown { section: section.into(), name: name.into(), known }
}

/// Goes on past a mistake, so that one run names them all.
pub struct Checker<'a> {
    traffic: &'a Traffic,
    /// The entities that the file lists, or that it has been told to.
    known: HashSet<EntityId>,
    pub mistakes: Vec<Mistake>,
}

impl<'a> Checker<'a> {
    pub fn new(traffic: &'a Traffic) -> Self {
        let mut checker = Self { traffic, known: HashSet::new(), mistakes: Vec::new() };
        if traffic.peak.0 < 1.0 || traffic.utilisation.0 == 0.0 {
            checker.note("`peak` is at least 1, and `utilisation` is above 0".into());
        }
        if traffic.methods.is_empty() {
            checker.note("it lists no method: add `[methods.NAME]` with `per_second` for each".into());
        }
        checker
    }

    pub fn note(&mut self, problem: String) {
        self.mistakes.push(problem.into());
    }

    fn checked<T>(&mut self, checked: Result<T, Mistake>) -> Option<T> {
        checked.map_err(|mistake| self.mistakes.push(mistake)).ok()
    }

    pub fn typicals(&mut self, schema: &Schema) -> Typicals {
        let entities = Index::new(schema.entities.iter().map(|entity| (entity.descriptor.full_name(), entity)));
        let (mut typicals, methods) = (Typicals::new(), leadkey_catalog::methods_by_entity(schema));
        for (name, items) in &self.traffic.entities {
            let Some(entity) = self.checked(entities.find("entities", name)) else { continue };
            if !self.known.insert(entity.id) {
                self.note(format!("entities: `{}` is listed twice", entity.name));
            }
            let typical = typical(schema, entity, &methods[entity.id.0], items, &format!("entities.{name}"));
            typicals.extend(self.checked(typical).map(|typical| (entity.id, typical)));
        }
        typicals
    }

    /// Each method that can be priced, in the schema's order, with its calls a second.
    pub fn methods<'s>(&mut self, schema: &'s Schema, typicals: &Typicals) -> Vec<(&'s Method, &'a Calls, f64)> {
        let index = Index::new(schema.methods.iter().map(|method| (method.name.as_str(), method)));
        let mut listed = HashMap::new();
        for (name, calls) in &self.traffic.methods {
            let Some(method) = self.checked(index.find("methods", name)) else { continue };
            let (earlier, entities) = (self.mistakes.len(), method.operation.entities());
            for entity in entities.iter().map(|id| &schema[*id]) {
                if self.known.insert(entity.id) {
                    self.note(format!(
                        "methods.{name}: it needs the size of an item: add `[entities.{}]` with `size`",
                        entity.name
                    ));
                }
            }
            self.check_calls(schema, method, calls, &format!("methods.{name}"));
            let is_sound = self.mistakes.len() == earlier && entities.iter().all(|id| typicals.contains_key(id));
            let rate = calls.per_second.map(|rate| rate.0).or(calls.per_day.map(|calls| calls.0 / DAY_SECONDS));
            if listed.insert(&method.name, rate.filter(|_| is_sound).map(|rate| (method, calls, rate))).is_some() {
                self.note(format!("methods: `{}` is listed twice", method.name));
            }
        }
        schema.methods.iter().filter_map(|method| listed.remove(&method.name)?).collect()
    }

    fn check_calls(&mut self, schema: &Schema, method: &Method, calls: &Calls, section: &str) {
        for problem in misplaced_keys(method, calls).chain(missing_keys(method, calls)) {
            self.note(format!("{section}: {problem}"));
        }
        let steps = method.operation.steps().iter();
        let fields = steps.flat_map(|step| step.values.iter().map(|it| &*schema[step.entity].fields[it.field].name));
        let strangers = calls.sets.iter().flatten().filter(|name| !fields.clone().any(|field| field == *name));
        self.mistakes.extend(strangers.map(|name| unknown(&format!("{section}.sets"), name, fields.clone())));
    }
}

fn typical(
    schema: &Schema,
    entity: &Entity,
    methods: &[&Method],
    items: &Items,
    section: &str,
) -> Result<Typical, Mistake> {
    let bytes = items.size.ok_or_else(|| format!("{section}: give the `size` of a typical item"))?.0;
    let mut sizes = vec![None; entity.fields.len()];
    for (name, size) in &items.fields {
        let at = entity.fields.iter().position(|field| field.name == name);
        let at = at.ok_or_else(|| {
            unknown(&format!("{section}.fields"), name, entity.fields.iter().map(|field| &*field.name))
        })?;
        sizes[at] = Some(size.0);
    }
    let mut objects = Vec::new();
    for (at, field, large) in entity.large_fields() {
        let name = &field.name;
        match (sizes[at], large.offload_above) {
            (None, Some(_)) => {
                return Err(format!(
                    "{section}: give the size of `{name}` in `fields`, as it decides where the value is kept"
                )
                .into());
            }
            (Some(size), _) if size > large.max_bytes => {
                return Err(format!("{section}: `{name}` is larger than its `max_size`").into());
            }
            (Some(size), Some(threshold)) if size > threshold => {
                objects.push((at, size));
                sizes[at] = Some(REFERENCE_BYTES);
            }
            _ => {}
        }
    }
    if sizes.iter().flatten().fold(0, |sum: usize, size| sum.saturating_add(*size)) > bytes {
        return Err(format!("{section}: its `fields` come to more than its `size`").into());
    }
    if !(1..=ITEM_BYTES).contains(&bytes) {
        return Err(format!("{section}: an item's `size` is from 1 byte to 400 KB").into());
    }
    let count = items.count.map_or(0.0, |count| count.0);
    let typical = Typical::new(schema, entity, methods, bytes, count, &sizes)
        .map_err(|problem| format!("{section}: {problem}"))?;
    let indexes = entity.indexes.iter().filter_map(|key| Some(&*schema.table_of(entity).indexes[key.index?].name));
    if let Some(name) = items.indexed.keys().find(|name| !indexes.clone().any(|index| index == *name)) {
        return Err(unknown(&format!("{section}.indexed"), name, indexes));
    }
    let indexed = items.indexed.iter().map(|(name, share)| (name.into(), share.0)).collect();
    Ok(Typical { objects, indexed, ..typical })
}

fn misplaced_keys(method: &Method, calls: &Calls) -> impl Iterator<Item = String> {
    let (operation, steps) = (&method.operation, method.operation.steps());
    let has_step = |is_it: fn(&Step) -> bool| steps.iter().any(is_it);
    let (is_list, is_search) = (matches!(operation, Operation::List(_)), matches!(operation, Operation::Search(_)));
    let repeats = has_step(|step| step.for_each.is_some());
    let is_key_optional = matches!(operation, Operation::Write(writes) if !writes.requires_idempotency_key);
    let keys = [
        ("items", calls.items.is_some(), is_list || is_search || repeats, "a query, scan, search or `for_each`"),
        (
            "page_size",
            calls.page_size.is_some(),
            is_list && operation.list().is_some_and(|list| list.page_size.is_some()),
            "a list whose request has one",
        ),
        ("cache_hits", calls.cache_hits.is_some(), method.cache.is_some(), "a method with `cache`"),
        (
            "sets",
            calls.sets.is_some(),
            has_step(|step| matches!(step.verb, Verb::Put | Verb::Update { .. })),
            "an update or a put",
        ),
        (
            "new_items",
            calls.new_items.is_some(),
            has_step(|step| step.verb != Verb::Create && step.verb.may_create()),
            "a put or an upsert",
        ),
        ("idempotency_keys", calls.idempotency_keys.is_some(), is_key_optional, "a write that does not require one"),
        ("searched", calls.searched.is_some(), is_search, "a search"),
    ];
    let misplaced = keys.into_iter().filter(|(_, is_given, applies, _)| *is_given && !applies);
    misplaced.map(|(key, .., takers)| format!("`{key}` is only for {takers}"))
}

fn missing_keys(method: &Method, calls: &Calls) -> impl Iterator<Item = String> {
    let operation = &method.operation;
    let most = operation.steps().iter().filter(|step| step.for_each.is_some()).map(Step::most_elements).min();
    let is_paged = operation.list().is_some() && method.response.outputs.iter().any(|output| output.repeated);
    let lacks_search = matches!(operation, Operation::Search(_)) && calls.searched.is_none();
    let problems = [
        (calls.items.is_none() && (most.is_some() || is_paged)).then(|| "say how many `items` one call covers".into()),
        most.filter(|most| calls.items > Some(*most)).map(|most| format!("a call takes at most {most} `items`")),
        lacks_search.then(|| "say what one search is billed for, such as `searched = \"2 MB\"`".into()),
        (calls.per_second.is_some() == calls.per_day.is_some()).then(|| "give either `per_second` or `per_day`".into()),
    ];
    problems.into_iter().flatten()
}
