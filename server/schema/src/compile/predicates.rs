//! Type-checks conditions.

use leadkey_store::{Comparison, Value};

use super::class::Class;
use super::ensure;
use super::expressions::{Namespace, Typed, bad_call, convert};
use crate::expr::syntax::{self, Node, Root, Test};
use crate::expr::{Expr, Operator, Predicate};
use crate::problem::Checked;
use crate::types::DAY_SECONDS;

impl Namespace<'_> {
    /// An empty source is true.
    pub fn predicate(&self, source: &str) -> Checked<Predicate> {
        self.predicate_without(source, &|_| false)
    }

    /// Leaves out the parts, joined by `AND`, that compare one of these fields.
    pub fn predicate_without(&self, source: &str, is_left_out: &dyn Fn(&str) -> bool) -> Checked<Predicate> {
        if source.trim().is_empty() {
            return Ok(Predicate::TRUE);
        }
        syntax::test(source).and_then(|test| self.test(&without(test, is_left_out))).map_err(|issue| issue.near(source))
    }

    fn test(&self, test: &Test) -> Checked<Predicate> {
        let all = |tests: &[Test]| tests.iter().map(|test| self.test(test)).collect::<Checked<Vec<_>>>();
        Ok(match test {
            Test::And(tests) => Predicate::And(all(tests)?.iter().flat_map(Predicate::conjuncts).cloned().collect()),
            Test::Or(tests) => Predicate::Or(all(tests)?),
            Test::Not(test) => Predicate::Not(Box::new(self.test(test)?)),
            Test::Compare(left, comparison, right) => self.comparison(left, *comparison, right)?,
            Test::In(member, nodes) => {
                ensure!(!nodes.is_empty(), "`IN` has nothing to choose from", "list at least one value");
                let choice = |node| {
                    if self.is_list(node) {
                        self.contains(node, member)
                    } else {
                        self.comparison(member, Comparison::Equal, node)
                    }
                };
                Predicate::Or(nodes.iter().map(choice).collect::<Checked<_>>()?)
            }
            Test::Call(name, arguments) => self.function(name, arguments)?,
        })
    }

    fn is_list(&self, node: &Node) -> bool {
        is_claim(node) || matches!(node, Node::List(_)) || matches!(self.value(node, None), Ok((_, Class::List(_))))
    }

    fn function(&self, name: &str, arguments: &[Node]) -> Checked<Predicate> {
        match (name, arguments) {
            (
                "attribute_exists" | "attribute_not_exists",
                [reference @ (Node::Reference(..) | Node::Subscripted(..))],
            ) => {
                let (operand, _) = self.opaque(reference, None)?;
                ensure!(
                    !matches!(operand, Expr::Tenant | Expr::Now),
                    "`{name}` needs a field or a claim",
                    "`$tenant` and `$now` are not optional"
                );
                let exists = Predicate::Exists(operand);
                Ok(if name == "attribute_exists" { exists } else { Predicate::Not(Box::new(exists)) })
            }
            ("begins_with", [whole, prefix]) => {
                let (whole, class) = self.value(whole, Some(&Class::Text))?;
                ensure!(
                    matches!(class, Class::Text | Class::Bytes) || class == Class::ANY,
                    "`begins_with` needs text or bytes, not {class}",
                    "use a range"
                );
                Ok(Predicate::BeginsWith(whole, self.value_as(prefix, &class)?))
            }
            ("contains", [whole, part]) => self.contains(whole, part),
            _ => Err(bad_call(
                name,
                &[
                    "attribute_exists(field)",
                    "attribute_not_exists(field)",
                    "begins_with(field, text)",
                    "contains(field, value)",
                ],
            )),
        }
    }

    fn contains(&self, whole: &Node, part: &Node) -> Checked<Predicate> {
        let hint = if is_claim(part) { Class::Text } else { self.value(part, None)?.1 };
        let (whole, class) = self.value(whole, Some(&Class::List(Box::new(hint))))?;
        let member = match &class {
            Class::List(element) => (**element).clone(),
            Class::Json(_) => Class::ANY,
            other => other.clone(),
        };
        let holds_parts =
            matches!(class, Class::Text | Class::Bytes | Class::List(_) | Class::Json(_)) && member.is_single();
        ensure!(
            holds_parts,
            "`contains` cannot look inside {class}",
            "it finds text in text, or a value in a list or set"
        );
        Ok(Predicate::Contains(whole, self.value_as(part, &member)?))
    }

    fn comparison(&self, left: &Node, comparison: Comparison, right: &Node) -> Checked<Predicate> {
        // The side that has a type of its own goes first, and a stored field before any other.
        let firmness = |node: &Node| match node {
            Node::Reference(Root::Item, _) | Node::Subscripted(..) => 3,
            _ if is_claim(node) => 0,
            Node::Text(_) | Node::Number(_) => 1,
            _ => 2,
        };
        if firmness(right) > firmness(left) {
            return self.comparison(right, comparison.mirrored(), left);
        }
        let left = self.value(left, None)?;
        let right = self.value(right, Some(&left.1))?;
        compare(left, comparison, right)
    }
}

fn without(test: Test, is_left_out: &dyn Fn(&str) -> bool) -> Test {
    let names_one = |node: &Node| match node {
        Node::Reference(Root::Item, path) | Node::Subscripted(path, _) => {
            path.first().is_some_and(|name| is_left_out(&syntax::name_of(name)))
        }
        _ => false,
    };
    match test {
        Test::And(parts) => Test::And(parts.into_iter().map(|part| without(part, is_left_out)).collect()),
        Test::Compare(left, _, right) if names_one(&left) || names_one(&right) => Test::And(Vec::new()),
        Test::Call(_, arguments) if arguments.iter().any(names_one) => Test::And(Vec::new()),
        other => other,
    }
}

fn is_claim(node: &Node) -> bool {
    matches!(node, Node::Reference(Root::Variable(name), _) if name == "claims")
}

pub(super) fn compare((left, class): Typed, comparison: Comparison, right: Typed) -> Checked<Predicate> {
    let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
    ensure!(class.is_single(), "{class} cannot be compared", "compare its `size`, or a value inside it");
    ensure!(is_equality || class.is_ordered(), "{class} has no order", "use `=`, `<>` or `IN`");
    match (&class, &right.1) {
        (Class::Time, Class::Date) => Ok(with_whole_day(left, comparison, right.0)),
        (Class::Text, Class::Number) => {
            Ok(Predicate::Compare(convert((left, class), &Class::Number)?, comparison, right.0))
        }
        _ if right.1 == Class::ANY && class.json_kind().is_some() => Ok(Predicate::Compare(left, comparison, right.0)),
        _ => Ok(Predicate::Compare(left, comparison, convert(right, &class)?)),
    }
}

/// A date stands for all of its day, in UTC.
fn with_whole_day(time: Expr, comparison: Comparison, day: Expr) -> Predicate {
    let next_day =
        Expr::Binary(Operator::Plus, Box::new(day.clone()), Box::new(Expr::Constant(Value::from(DAY_SECONDS))));
    let before = |end: &Expr| Predicate::Compare(time.clone(), Comparison::Less, end.clone());
    let from = |start: &Expr| Predicate::Compare(time.clone(), Comparison::GreaterOrEqual, start.clone());
    match comparison {
        Comparison::Less => before(&day),
        Comparison::LessOrEqual => before(&next_day),
        Comparison::Greater => from(&next_day),
        Comparison::GreaterOrEqual => from(&day),
        Comparison::Equal => Predicate::And(vec![from(&day), before(&next_day)]),
        Comparison::NotEqual => Predicate::Or(vec![before(&day), from(&next_day)]),
    }
}
