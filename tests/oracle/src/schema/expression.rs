//! Conditions and `apply` clauses as trees, and their text.

use std::fmt;

use crate::value::{Name, Value, join};

/// A field of the request, or of the `for_each` element. With no names it is the request or element itself.
#[derive(Debug, Clone, PartialEq)]
pub struct Path {
    pub in_element: bool,
    pub names: Vec<Name>,
    /// The request has a field of the same name, which serves the elements that leave theirs unset.
    pub hoisted: bool,
}

impl Path {
    pub fn root(in_element: bool) -> Self {
        Self { in_element, names: Vec::new(), hoisted: false }
    }

    pub fn join(&self, name: Name) -> Self {
        Self { names: [&self.names[..], &[name]].concat(), ..self.clone() }
    }
}

/// A field of the item, or a value inside one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Place {
    Field(Name),
    Member(Name, Name),
    Entry(Name, Name),
    Element(Name, usize),
    /// The entry or element that a field of the request, or of the `for_each` element, picks.
    Picked {
        field: Name,
        by: Name,
        in_element: bool,
    },
}

impl Place {
    pub fn field(self) -> Name {
        match self {
            Self::Field(name) | Self::Member(name, _) | Self::Entry(name, _) | Self::Element(name, _) => name,
            Self::Picked { field, .. } => field,
        }
    }

    pub fn subscript(self) -> Option<Path> {
        let Self::Picked { by, in_element, .. } = self else { return None };
        Some(Path::root(in_element).join(by))
    }

    pub fn move_to_element(&mut self) {
        if let Self::Picked { in_element, .. } = self {
            *in_element = true;
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Operand {
    Stored(Place),
    Request(Path),
    Literal(Value),
    Now,
    /// `@step.field`
    Step(Name, Name),
    Size(Box<Operand>),
    Binary(Function, Box<[Operand; 2]>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Function {
    Plus,
    Minus,
    IfNotExists,
    ListAppend,
}

impl Operand {
    pub fn field(name: Name) -> Self {
        Self::Stored(Place::Field(name))
    }

    pub fn binary(function: Function, left: Self, right: Self) -> Self {
        Self::Binary(function, Box::new([left, right]))
    }

    /// This operand and those inside it.
    pub fn parts(&self) -> Vec<&Self> {
        let mut parts = vec![self];
        match self {
            Self::Size(inner) => parts.extend(inner.parts()),
            Self::Binary(_, both) => parts.extend(both.iter().flat_map(Self::parts)),
            _ => {}
        }
        parts
    }

    /// Takes from the `for_each` element what it took from the request.
    pub fn move_to_element(&mut self) {
        match self {
            Self::Request(path) => path.in_element = true,
            Self::Stored(place) => place.move_to_element(),
            Self::Size(inner) => inner.move_to_element(),
            Self::Binary(_, both) => both.iter_mut().for_each(Self::move_to_element),
            _ => {}
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Test {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Between,
    In,
    BeginsWith,
    Contains,
    Exists,
    NotExists,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Condition {
    Test(Test, Vec<Operand>),
    Not(Box<Condition>),
    And(Box<[Condition; 2]>),
    Or(Box<[Condition; 2]>),
}

impl Condition {
    /// Whether it is this test, or has it under `AND`.
    pub fn requires(&self, test: &Self) -> bool {
        match self {
            Self::And(both) => both.iter().any(|part| part.requires(test)),
            _ => self == test,
        }
    }

    pub fn operands(&self) -> Vec<&Operand> {
        match self {
            Self::Test(_, operands) => operands.iter().flat_map(Operand::parts).collect(),
            Self::Not(inner) => inner.operands(),
            Self::And(both) | Self::Or(both) => both.iter().flat_map(Self::operands).collect(),
        }
    }

    pub fn move_to_element(&mut self) {
        match self {
            Self::Test(_, operands) => operands.iter_mut().for_each(Operand::move_to_element),
            Self::Not(inner) => inner.move_to_element(),
            Self::And(both) | Self::Or(both) => both.iter_mut().for_each(Self::move_to_element),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verb {
    Set,
    Remove,
    Add,
    Delete,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Action {
    pub verb: Verb,
    pub target: Place,
    /// `REMOVE` has none.
    pub value: Option<Operand>,
}

pub fn apply_text(actions: &[Action]) -> String {
    let mut clauses = Vec::new();
    for (verb, keyword) in [(Verb::Set, "SET"), (Verb::Remove, "REMOVE"), (Verb::Add, "ADD"), (Verb::Delete, "DELETE")]
    {
        let texts = actions.iter().filter(|action| action.verb == verb).map(|action| match &action.value {
            Some(value) if verb == Verb::Set => format!("{} = {value}", action.target),
            Some(value) => format!("{} {value}", action.target),
            None => action.target.to_string(),
        });
        let clause = join(texts, ", ");
        if !clause.is_empty() {
            clauses.push(format!("{keyword} {clause}"));
        }
    }
    clauses.join(" ")
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self.in_element, self.names.is_empty()) {
            (true, true) => write!(out, "$each"),
            (true, false) => write!(out, "$each.{}", self.names.join(".")),
            (false, true) => write!(out, "$request"),
            (false, false) => write!(out, ":{}", self.names.join(".")),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Field(name) => write!(out, "{name}"),
            Self::Member(name, member) => write!(out, "{name}.{member}"),
            Self::Entry(name, key) => write!(out, "{name}['{key}']"),
            Self::Element(name, index) => write!(out, "{name}[{index}]"),
            Self::Picked { field, .. } => write!(out, "{field}[{}]", join(self.subscript(), "")),
        }
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Stored(place) => write!(out, "{place}"),
            Self::Request(path) => write!(out, "{path}"),
            Self::Literal(value) => write!(out, "{value}"),
            Self::Now => write!(out, "$now"),
            Self::Step(step, field) => write!(out, "@{step}.{field}"),
            Self::Size(inner) => write!(out, "size({inner})"),
            Self::Binary(function, both) => {
                let [left, right] = &**both;
                match function {
                    Function::Plus => write!(out, "{left} + {right}"),
                    Function::Minus => write!(out, "{left} - {right}"),
                    Function::IfNotExists => write!(out, "if_not_exists({left}, {right})"),
                    Function::ListAppend => write!(out, "list_append({left}, {right})"),
                }
            }
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let nested = |inner: &Self| match inner {
            Self::Test(..) => inner.to_string(),
            _ => format!("({inner})"),
        };
        let (test, operands) = match self {
            Self::Not(inner) => return write!(out, "NOT {}", nested(inner)),
            Self::And(both) => return write!(out, "{} AND {}", nested(&both[0]), nested(&both[1])),
            Self::Or(both) => return write!(out, "{} OR {}", nested(&both[0]), nested(&both[1])),
            Self::Test(test, operands) => (test, operands),
        };
        let text = match test {
            Test::Equal => join(operands, " = "),
            Test::NotEqual => join(operands, " <> "),
            Test::Less => join(operands, " < "),
            Test::LessOrEqual => join(operands, " <= "),
            Test::Greater => join(operands, " > "),
            Test::GreaterOrEqual => join(operands, " >= "),
            Test::Between => format!("{} BETWEEN {}", operands[0], join(&operands[1..], " AND ")),
            Test::In => format!("{} IN ({})", operands[0], join(&operands[1..], ", ")),
            Test::BeginsWith => format!("begins_with({})", join(operands, ", ")),
            Test::Contains => format!("contains({})", join(operands, ", ")),
            Test::Exists => format!("attribute_exists({})", operands[0]),
            Test::NotExists => format!("attribute_not_exists({})", operands[0]),
        };
        out.write_str(&text)
    }
}
