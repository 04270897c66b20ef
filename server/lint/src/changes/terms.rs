//! Expressions as an old caller meets them, in a form that two schemas can be compared in.
//!
//! A request field is known by its number and a stored one by its old name, so renaming changes nothing. A request
//! field that old callers do not have is unset.

use std::collections::BTreeSet;

use leadkey_schema::expr::{Clause, Edit, Expr, Operator, Place, Predicate};
use leadkey_schema::types::Field;
use leadkey_schema::{Binding, Entity, Method, Schema};
use leadkey_store::{Segment, Value};

use super::{Comparison, successor};

#[derive(Default)]
pub struct Term {
    /// Any one of them makes the term hold. Each is equal to another exactly when it means the same.
    choices: Vec<String>,
    pub shown: String,
    /// A request field that it needs and old callers do not send.
    pub new_input: Option<String>,
}

impl Term {
    pub fn implies(&self, other: &Self) -> bool {
        self.choices.iter().all(|choice| other.choices.contains(choice))
    }

    pub fn is_among(&self, others: &[Self]) -> bool {
        others.iter().any(|other| self.implies(other) && other.implies(self))
    }

    fn plain(text: String) -> Self {
        Self { choices: vec![text.clone()], shown: text, new_input: None }
    }

    /// Its choices as one text. Lengths keep them apart, where quoting would double in size at each level of nesting.
    pub fn identity(&self) -> String {
        self.choices.iter().map(|choice| format!("{}:{choice}", choice.len())).collect()
    }

    /// Fills each `{}` of the pattern with a part.
    fn of(pattern: &str, parts: &[Self]) -> Self {
        let fill = |text: &dyn Fn(&Self) -> String| {
            let texts = parts.iter().map(text).chain([String::new()]);
            String::from_iter(pattern.split("{}").zip(texts).map(|(literal, text)| format!("{literal}{text}")))
        };
        Self {
            choices: vec![fill(&|part| format!("[{}]", part.identity()))],
            shown: fill(&|part| part.shown.clone()),
            new_input: parts.iter().find_map(|part| part.new_input.clone()),
        }
    }
}

enum Reduced {
    Always(bool),
    /// A filter leaves out a comparison with an optional field that is unset.
    Dropped,
    Open(Term),
}

/// Reads the expressions of one schema.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    comparison: &'a Comparison<'a>,
    is_new: bool,
    /// The method before and after.
    methods: Option<(&'a Method, &'a Method)>,
    entity: Option<&'a Entity>,
    each: Option<&'a Place>,
    drops_unset: bool,
    /// Off inside the key of a step that is referred to, so that a chain of steps is followed once.
    tells_steps_apart: bool,
}

impl<'a> Reader<'a> {
    pub fn old(comparison: &'a Comparison<'a>, methods: Option<(&'a Method, &'a Method)>) -> Self {
        Self {
            comparison,
            is_new: false,
            methods,
            entity: None,
            each: None,
            drops_unset: false,
            tells_steps_apart: true,
        }
    }

    pub fn new(comparison: &'a Comparison<'a>, methods: Option<(&'a Method, &'a Method)>) -> Self {
        Self { is_new: true, ..Self::old(comparison, methods) }
    }

    pub fn item(self, entity: &'a Entity) -> Self {
        Self { entity: Some(entity), ..self }
    }

    pub fn each(self, each: Option<&'a Place>) -> Self {
        Self { each, ..self }
    }

    pub fn filtering(self) -> Self {
        Self { drops_unset: true, ..self }
    }

    pub fn schema(&self) -> &'a Schema {
        if self.is_new { self.comparison.new.schema } else { self.comparison.old.schema }
    }

    fn method(&self) -> Option<&'a Method> {
        self.methods.map(|(was, is)| if self.is_new { is } else { was })
    }

    /// The parts that must all hold.
    pub fn terms(&self, predicate: &Predicate) -> Vec<Term> {
        match (predicate, self.reduce(predicate)) {
            (Predicate::And(parts), _) => parts.iter().flat_map(|part| self.terms(part)).collect(),
            (Predicate::Or(parts), _) if parts.len() == 1 => self.terms(&parts[0]),
            (_, Reduced::Always(true) | Reduced::Dropped) => Vec::new(),
            (_, Reduced::Open(term)) => vec![term],
            (_, Reduced::Always(false)) => vec![Term {
                new_input: self.first_new(predicate).map(|it| it.name.to_string()),
                ..Term::plain("false".into())
            }],
        }
    }

    pub fn bindings(&self, bindings: &[Binding]) -> Vec<Term> {
        let term = |binding: &Binding| {
            Term::of("{} = {}", &[self.field(self.entity, binding.field), self.value(&binding.value)])
        };
        bindings.iter().map(term).collect()
    }

    pub fn clause(&self, clause: &Clause) -> Term {
        let target = self.stored(self.entity, &clause.target);
        match &clause.edit {
            Edit::Set(value) => Term::of("SET {} = {}", &[target, self.value(value)]),
            Edit::Remove => Term::of("REMOVE {}", &[target]),
            Edit::AddMembers(value) => Term::of("ADD {} {}", &[target, self.value(value)]),
            Edit::DeleteMembers(value) => Term::of("DELETE {} {}", &[target, self.value(value)]),
        }
    }

    fn reduce(&self, predicate: &Predicate) -> Reduced {
        let compared = |pattern: &str, left, right| match self.first_new(predicate) {
            Some(place) if self.drops_unset && place.presence => Reduced::Dropped,
            _ => Reduced::Open(Term::of(pattern, &[self.value(left), self.value(right)])),
        };
        match predicate {
            Predicate::Constant(truth) => Reduced::Always(*truth),
            Predicate::Compare(Expr::Request(place), operator, Expr::Constant(value))
                if !place.presence && self.first_new(predicate).is_some() =>
            {
                Reduced::Always(operator.holds(&place.ty.default(), value))
            }
            Predicate::Exists(Expr::Request(_)) if self.first_new(predicate).is_some() => Reduced::Always(false),
            Predicate::Compare(left, operator, right) => {
                compared(&format!("{{}} {} {{}}", operator.symbol()), left, right)
            }
            Predicate::BeginsWith(left, right) => compared("begins_with({}, {})", left, right),
            Predicate::Contains(left, right) => compared("contains({}, {})", left, right),
            Predicate::Exists(operand) => Reduced::Open(Term::of("attribute_exists({})", &[self.value(operand)])),
            Predicate::Not(inner) => match self.reduce(inner) {
                Reduced::Always(truth) => Reduced::Always(!truth),
                Reduced::Open(term) => Reduced::Open(Term::of("NOT {}", &[term])),
                Reduced::Dropped => Reduced::Dropped,
            },
            Predicate::And(parts) | Predicate::Or(parts) => self.join(parts, matches!(predicate, Predicate::Or(_))),
        }
    }

    fn join(&self, parts: &[Predicate], is_choice: bool) -> Reduced {
        let (mut open, mut rest) = (Vec::new(), Reduced::Dropped);
        for part in parts {
            match self.reduce(part) {
                Reduced::Always(truth) if truth == is_choice => return Reduced::Always(truth),
                Reduced::Open(term) => open.push(term),
                Reduced::Dropped => {}
                neutral => rest = neutral,
            }
        }
        if open.len() <= 1 {
            return open.pop().map_or(rest, Reduced::Open);
        }
        let pattern = format!("({})", vec!["{}"; open.len()].join(if is_choice { " OR " } else { " AND " }));
        let whole = Term::of(&pattern, &open);
        Reduced::Open(if is_choice {
            Term { choices: open.into_iter().flat_map(|term| term.choices).collect(), ..whole }
        } else {
            whole
        })
    }

    fn first_new<'p>(&self, predicate: &'p Predicate) -> Option<&'p Place> {
        let mut found = None;
        predicate.leaves(&mut |leaf| {
            if found.is_none() && self.is_new_input(leaf) {
                found = leaf.place();
            }
        });
        found
    }

    pub fn value(&self, value: &Expr) -> Term {
        match value {
            Expr::Constant(Value::S(text)) => Term::plain(format!("'{text}'")),
            Expr::Constant(Value::N(number)) => Term::plain(number.to_string()),
            Expr::Constant(Value::Bool(truth)) => Term::plain(truth.to_string()),
            Expr::Constant(other) => Term::plain(format!("{other:?}")),
            Expr::Field(place) => self.stored(self.entity, place),
            Expr::Step(step, place) => self.of_step(*step, place),
            Expr::Request(place) | Expr::Each(place) => Term {
                choices: vec![format!(":{:?}", self.numbers(value))],
                shown: if matches!(value, Expr::Each(_)) { place.name.to_string() } else { format!(":{}", place.name) },
                new_input: self.is_new_input(value).then(|| place.name.to_string()),
            },
            Expr::Claim(path, _) => Term::plain(format!("$claims.{path}")),
            Expr::Tenant => Term::plain("$tenant".into()),
            Expr::Now => Term::plain("$now".into()),
            Expr::Call(function, inner) => {
                Term::of(&format!("{}({{}})", format!("{function:?}").to_lowercase()), &[self.value(inner)])
            }
            Expr::Binary(Operator::IfMissing, first, fallback) if self.is_new_input(first) => self.value(fallback),
            Expr::Binary(operator, left, right) => {
                let pattern =
                    ["{} + {}", "{} - {}", "list_append({}, {})", "if_not_exists({}, {})"][*operator as usize];
                Term::of(pattern, &[self.value(left), self.value(right)])
            }
        }
    }

    /// A step is known by its item, as its name and its place may change.
    fn of_step(&self, at: usize, place: &Place) -> Term {
        let Some(step) = self.method().and_then(|it| it.operation.steps().get(at)) else { return Term::default() };
        let entity = &self.schema()[step.entity];
        let key = Self { entity: Some(entity), tells_steps_apart: false, ..*self }.bindings(&step.key);
        let key = if self.tells_steps_apart { key.iter().map(Term::identity).collect() } else { BTreeSet::new() };
        let became = if self.is_new { Some(entity.id) } else { self.comparison.successors[entity.id.0] };
        let field = self.stored(Some(entity), place);
        Term {
            choices: vec![format!("@{became:?}{}{}", String::from_iter(key), field.identity())],
            shown: format!("@{}.{}", step.name, field.shown),
            new_input: None,
        }
    }

    fn stored(&self, entity: Option<&Entity>, place: &Place) -> Term {
        let field = self.field(entity, place.field);
        match place.path.nested.is_empty() {
            true => field,
            false => Term {
                choices: vec![format!("{}{:?}", field.identity(), place.path.nested)],
                shown: place.name.to_string(),
                new_input: None,
            },
        }
    }

    pub fn field(&self, entity: Option<&Entity>, at: usize) -> Term {
        let Some((entity, field)) = entity.and_then(|entity| Some((entity, entity.fields.get(at)?))) else {
            return Term::default();
        };
        let became = if self.is_new { None } else { self.comparison.successors.get(entity.id.0).copied().flatten() };
        let now = became
            .map(|id| &self.comparison.new.schema[id].fields)
            .and_then(|new| new.get(successor(&entity.fields, new, at)?));
        Term { shown: field.name.to_string(), ..Term::plain(now.unwrap_or(field).name.to_string()) }
    }

    /// The field numbers that lead from the request to a place in it.
    fn numbers(&self, leaf: &Expr) -> Vec<u32> {
        let (start, segments) = match (leaf, self.each) {
            (Expr::Each(place), Some(list)) => (list, [&list.path.nested[..], &place.path.nested[..]].concat()),
            (Expr::Request(place), _) => (place, place.path.nested.to_vec()),
            _ => return Vec::new(),
        };
        let messages = &self.schema().messages;
        let inside = |field: &'a Field, segment: &Segment| match segment {
            Segment::Name(name) => messages[field.ty.message()?].fields.iter().find(|field| field.attribute == name),
            Segment::Index(_) => None,
        };
        let mut path =
            Vec::from_iter(self.method().and_then(|method| messages[method.request].fields.get(start.field)));
        segments.iter().for_each(|segment| path.extend(path.last().and_then(|field| inside(field, segment))));
        path.iter().map(|field| field.number).collect()
    }

    /// The field of the old request that a place in the new one is.
    pub fn old_input(&self, leaf: &Expr) -> Option<&'a Field> {
        let messages = &self.comparison.old.schema.messages;
        let (mut message, mut found) = (Some(self.methods?.0.request), None);
        for number in self.numbers(leaf) {
            let field = messages[message?].fields.iter().find(|field| field.number == number)?;
            (message, found) = (field.ty.message(), Some(field));
        }
        found
    }

    fn is_new_input(&self, leaf: &Expr) -> bool {
        self.is_new && matches!(leaf, Expr::Request(_) | Expr::Each(_)) && self.old_input(leaf).is_none()
    }
}
