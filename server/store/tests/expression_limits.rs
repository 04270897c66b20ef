//! DynamoDB's limits on the length of a condition and on its operators.

use leadkey_store::{Action, Change, Comparison, Condition, Item, ItemKey, Operand, Path, Term, Write};
use leadkey_store::{KeyAttribute, KeySchema, Kind, Result, TableDefinition, condition_fits, validate_write};

fn path(number: usize) -> Path {
    Path::new(format!("a{number}"))
}

fn equal(number: usize) -> Condition {
    Condition::equals(path(number), 1.into())
}

fn not(condition: Condition) -> Condition {
    Condition::Not(Box::new(condition))
}

fn all(count: usize, each: impl Fn(usize) -> Condition) -> Condition {
    Condition::And((0..count).map(each).collect())
}

/// Validates the condition beside an update of `actions` other attributes.
fn validate(condition: &Condition, actions: usize) -> Result<()> {
    let key = KeySchema { partition: vec![KeyAttribute { name: "pk".into(), kind: Kind::S }], sort: Vec::new() };
    let table = TableDefinition { name: "things".into(), key, indexes: Vec::new(), ttl_attribute: None };
    let set = |number| Action::Set(path(1000 + number), Term::Value(1.into()));
    let write = Write {
        target: ItemKey { table: "things".into(), key: Item::from_iter([("pk", "p".into())]) },
        change: Change::Update((0..actions).map(set).collect()),
        condition: Some(condition.clone()),
    };
    validate_write(&table, &write, false)
}

#[test]
fn a_condition_holds_300_operators_and_functions() {
    let sized = |number| Condition::Compare(Operand::Size(path(number)), Comparison::Less, Operand::Value(9.into()));
    let either = |number| Condition::Or(vec![equal(number), Condition::Exists(path(number))]);
    // DynamoDB cannot order booleans, so this is sent as two functions and an `AND`.
    let never = || Condition::compare(path(0), Comparison::Less, leadkey_store::Value::Bool(true));
    let with_299 = [
        all(150, equal),
        all(100, sized),
        all(100, |number| not(equal(number))),
        all(75, either),
        Condition::And(vec![all(148, equal), never()]),
    ];
    for condition in with_299 {
        let (with_300, with_301) = (not(condition.clone()), not(not(condition)));
        assert!(condition_fits(&with_300) && validate(&with_300, 1).is_ok());
        assert!(!condition_fits(&with_301));
        let refusal = validate(&with_301, 1).unwrap_err().to_string();
        assert!(refusal.contains("301 operators and functions"), "{refusal}");
    }
}

#[test]
fn a_condition_that_fits_is_taken_beside_the_longest_update() {
    let missing = |count| all(count, |number| Condition::Missing(path(number)));
    let longest = (1..).take_while(|actions| validate(&equal(0), *actions).is_ok()).count();
    let most = (1..).take_while(|count| condition_fits(&missing(*count))).count();
    assert!(most >= 128, "{most}");
    validate(&missing(most), longest).unwrap();

    // The update's placeholders alone take this one past the limit.
    validate(&missing(135), 1).unwrap();
    assert!(validate(&missing(135), longest).is_err() && !condition_fits(&missing(135)));
}
