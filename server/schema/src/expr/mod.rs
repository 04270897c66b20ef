//! Type-checked expressions. They compute on logical values, and see a stored item as a record.

mod clause;
mod predicate;
mod pushdown;
mod subscript;
pub(crate) mod syntax;

use std::borrow::Cow;

use leadkey_store::{Item, Kind, Number, NumberError, Path, Text, Value};

pub use self::clause::{Clause, Edit};
pub use self::predicate::{Predicate, Unset};
pub use self::subscript::Subscript;
use crate::fault::{Fault, Result};
use crate::template::fold;
use crate::types::{DAY_SECONDS, Proto, Scalar, ScopeSet, Type, split_seconds};

/// For expressions that read no stored item.
pub const NO_ITEM: &Item = &Item::new();
/// The attribute of [`Bindings::each`] that holds the element.
pub const EACH: &str = "$each";

/// What an expression can refer to, besides the stored item.
#[derive(Clone, Copy)]
pub struct Bindings<'a> {
    pub request: &'a Item,
    pub each: &'a Item,
    pub tenant: Option<&'a str>,
    pub claims: &'a Item,
    /// Seconds since 1970.
    pub now: Number,
    /// Each earlier step's record.
    pub steps: &'a [Item],
}

#[derive(Debug, Clone, PartialEq)]
pub enum Expr {
    Constant(Value),
    Field(Place),
    Request(Place),
    Each(Place),
    Step(usize, Place),
    /// A claim, and the type that it must have.
    Claim(Path, Option<Kind>),
    Tenant,
    Now,
    Call(Function, Box<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Function {
    Size,
    Lower,
    /// Midnight before a time.
    StartOfDay,
    /// Text from the request, where a number is needed.
    ParseNumber,
    /// One value, where a list is needed.
    ListOf,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Operator {
    Plus,
    Minus,
    Append,
    IfMissing,
}

/// A field, or a value nested in one.
#[derive(Debug, Clone, PartialEq)]
pub struct Place {
    /// As the schema writes it.
    pub name: Text,
    pub path: Path,
    /// The top-level field.
    pub field: usize,
    pub ty: Type,
    /// Whether the field itself tells unset from its default.
    pub presence: bool,
    /// The message field that must be set for the value to be known, where there is one.
    pub enclosing: Option<Path>,
    pub read_scopes: ScopeSet,
    pub write_scopes: ScopeSet,
    /// It is, or is inside, a field marked `debug_redact`.
    pub redacted: bool,
    /// The parts of the path that each call gives. Binding fills them in.
    pub subscripts: Vec<Subscript>,
}

impl Place {
    /// The stored value. NULL is no value, and nor is an empty one, unless the field tells that from none.
    pub fn get<'a>(&self, item: &'a Item) -> Option<&'a Value> {
        item.at(&self.path).filter(|value| !matches!(value, Value::Null) && !self.ty.is_unset(value, self.presence))
    }

    fn is_unset(&self, item: &Item) -> bool {
        let needed = if self.presence { Some(&self.path) } else { self.enclosing.as_ref() };
        needed.is_some_and(|path| item.at(path).is_none())
    }

    fn load<'a>(&self, item: &'a Item) -> Result<Cow<'a, Value>> {
        match self.get(item) {
            Some(stored) => {
                self.ty.load(stored).map(|it| self.ty.as_read(it)).map_err(|fault| fault.within(&self.name))
            }
            None => Ok(Cow::Owned(self.ty.default())),
        }
    }

    pub fn is_a_float(&self) -> bool {
        self.ty.scalar().is_some_and(Scalar::is_a_float)
    }

    /// A request must give a value that has no default, and an empty string is no number.
    fn load_given<'a>(&self, item: &'a Item) -> Result<Cow<'a, Value>> {
        let is_decimal = self.ty.scalar().is_some_and(|scalar| scalar.proto == Proto::Decimal);
        if self.is_unset(item) || (is_decimal && self.get(item).is_none()) {
            return Err(Fault::request("is required").within(&self.name));
        }
        match (self.ty.scalar(), self.get(item)) {
            // Only the search for a key takes the further digits.
            (Some(exact @ Scalar { is_exact: true, .. }), Some(given)) => {
                let rounded = Scalar { is_exact: false, ..exact.clone() }.rewritten(given)?;
                Ok(Cow::Owned(exact.shown(&rounded)?))
            }
            _ => self.load(item),
        }
    }
}

impl Expr {
    pub fn place(&self) -> Option<&Place> {
        match self {
            Self::Field(place) | Self::Request(place) | Self::Each(place) | Self::Step(_, place) => Some(place),
            _ => None,
        }
    }

    /// The request field that this is, or is a conversion of.
    pub fn source(&self) -> Option<&Self> {
        match self {
            Self::Request(_) | Self::Each(_) => Some(self),
            Self::Call(Function::ParseNumber | Function::StartOfDay, inner) => inner.source(),
            _ => None,
        }
    }

    /// A request field as a schema writes it, such as `:book.title` or `$each.etag`.
    pub fn as_path(&self) -> String {
        match self.source() {
            Some(Self::Each(place)) => {
                let names = Vec::from_iter(place.name.split('.'));
                let inside = &names[names.len().saturating_sub(place.path.nested.len())..];
                [&[EACH], inside].concat().join(".")
            }
            source => format!(":{}", source.and_then(Self::place).map_or("", |place| &place.name)),
        }
    }

    /// Calls `visit` on every leaf.
    pub fn leaves<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        match self {
            Self::Call(_, inner) => inner.leaves(visit),
            Self::Binary(_, left, right) => {
                left.leaves(visit);
                right.leaves(visit);
            }
            Self::Field(place) => {
                visit(self);
                place.subscripts.iter().for_each(|subscript| subscript.value.leaves(visit));
            }
            leaf => visit(leaf),
        }
    }

    pub fn reads_item(&self) -> bool {
        let mut found = false;
        self.leaves(&mut |leaf| found |= matches!(leaf, Self::Field(_)));
        found
    }

    /// The stored value that a reference points to.
    pub fn stored<'a>(&self, bindings: &Bindings<'a>, item: &'a Item) -> Option<&'a Value> {
        match self {
            Self::Field(place) => place.get(item),
            Self::Request(place) => bindings.request.at(&place.path),
            Self::Each(place) => bindings.each.at(&place.path),
            Self::Step(step, place) => place.get(bindings.steps.get(*step)?),
            Self::Claim(path, _) => bindings.claims.at(path).filter(|value| !matches!(value, Value::Null)),
            _ => None,
        }
    }

    /// The operand that `if_not_exists` takes.
    fn or_if_missing<'e>(&'e self, fallback: &'e Self, bindings: &Bindings<'_>, item: &Item) -> &'e Self {
        if self.stored(bindings, item).is_some() { self } else { fallback }
    }

    /// Whether the request leaves out an optional value that this needs.
    fn is_unset(&self, bindings: &Bindings<'_>) -> bool {
        match self {
            Self::Request(place) => place.is_unset(bindings.request),
            Self::Field(place) => place.subscripts.iter().any(|subscript| subscript.value.is_unset(bindings)),
            Self::Call(_, inner) | Self::Binary(Operator::IfMissing, _, inner) => inner.is_unset(bindings),
            Self::Binary(_, left, right) => left.is_unset(bindings) || right.is_unset(bindings),
            _ => false,
        }
    }

    pub fn evaluate<'a>(&'a self, bindings: &Bindings<'a>, item: &'a Item) -> Result<Cow<'a, Value>> {
        match self {
            Self::Constant(value) => Ok(Cow::Borrowed(value)),
            Self::Field(place) => place.load(item),
            Self::Request(place) => place.load_given(bindings.request),
            Self::Each(place) => place.load_given(bindings.each),
            Self::Step(step, place) => place.load(bindings.steps.get(*step).unwrap_or(NO_ITEM)),
            Self::Claim(path, kind) => claim(self.stored(bindings, item), *kind).ok_or_else(|| {
                Fault::caller("is missing from the token, or has another type").within(&format!("$claims.{path}"))
            }),
            Self::Tenant => bindings
                .tenant
                .map(|tenant| Cow::Owned(tenant.into()))
                .ok_or_else(|| Fault::caller("is needed, and the token names none").within("$tenant")),
            Self::Now => Ok(Cow::Owned(Value::N(bindings.now))),
            Self::Call(function, inner) => {
                function.call(inner.evaluate(bindings, item)?).map(Cow::Owned).map_err(|fault| inner.blamed(fault))
            }
            Self::Binary(Operator::IfMissing, first, fallback) => {
                first.or_if_missing(fallback, bindings, item).evaluate(bindings, item)
            }
            Self::Binary(operator, left, right) => {
                let (first, second) = (left.evaluate(bindings, item)?, right.evaluate(bindings, item)?);
                operator.combine(first, second).map(Cow::Owned).map_err(|fault| left.blamed(fault))
            }
        }
    }

    fn blamed(&self, fault: Fault) -> Fault {
        fault.within(self.place().map_or("", |place| &place.name))
    }

    /// Computes all that does not depend on the stored item.
    pub fn bind(&self, bindings: &Bindings<'_>) -> Result<Self> {
        let bound = |inner: &Self| inner.bind(bindings).map(Box::new);
        Ok(match self {
            // A key is made from the text as it was given.
            Self::Call(Function::Lower, inner) => Self::Call(Function::Lower, bound(inner)?),
            _ if !self.reads_item() => Self::Constant(self.evaluate(bindings, NO_ITEM)?.into_owned()),
            Self::Call(function, inner) => Self::Call(*function, bound(inner)?),
            Self::Binary(Operator::IfMissing, first, fallback) if !first.reads_item() => {
                return first.or_if_missing(fallback, bindings, NO_ITEM).bind(bindings);
            }
            Self::Binary(operator, left, right) => Self::Binary(*operator, bound(left)?, bound(right)?),
            field => field.resolved(bindings)?,
        })
    }
}

/// A text claim where a list is needed is its words, as with `scope`: never a substring.
fn claim(value: Option<&Value>, kind: Option<Kind>) -> Option<Cow<'_, Value>> {
    match (value?, kind) {
        (Value::S(words), Some(Kind::L)) => {
            Some(Cow::Owned(Value::L(words.split_whitespace().map(Value::from).collect())))
        }
        (value, _) => kind.is_none_or(|kind| kind == value.kind()).then_some(Cow::Borrowed(value)),
    }
}

impl Function {
    fn call(self, argument: Cow<'_, Value>) -> Result<Value> {
        let text = argument.as_text().unwrap_or_default();
        Ok(match self {
            Self::Size => (argument.length().unwrap_or(0) as i64).into(),
            Self::Lower => Value::S(fold(text)),
            Self::ParseNumber => Value::N(text.parse().map_err(Fault::request)?),
            Self::ListOf => Value::L(vec![argument.into_owned()]),
            Self::StartOfDay => {
                let (seconds, _) = argument.as_number().and_then(split_seconds).unwrap_or_default();
                (seconds - seconds.rem_euclid(DAY_SECONDS)).into()
            }
        })
    }
}

impl Operator {
    fn combine(self, left: Cow<'_, Value>, right: Cow<'_, Value>) -> Result<Value> {
        match (left.into_owned(), right.into_owned()) {
            (Value::L(mut list), Value::L(more)) => {
                list.extend(more);
                Ok(Value::L(list))
            }
            (Value::N(left), Value::N(right)) => left
                .checked_add(if self == Self::Minus { right.negated() } else { right })
                .map(Value::N)
                .map_err(unfit_result),
            _ => Err(other_type()),
        }
    }
}

fn unfit_result(error: NumberError) -> Fault {
    Fault::request(format_args!("gives a result that {error}"))
}

fn other_type() -> Fault {
    Fault::stored("holds another type than the expression needs")
}
