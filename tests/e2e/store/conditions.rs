//! Conditional writes.

use futures_util::future::join_all;
use serde_json::json;

use super::*;

on_each_store! {
    async fn a_failed_condition_returns_the_item_as_it_stood(backend) {
        let db = Db::start(backend).await;
        let held = thing("a", [("count", 1.into())]);
        db.change(only_if(put(held.clone()), is_new())).await.unwrap();
        for write in [put(thing("a", [])), increment("a"), write("a", Change::Delete)] {
            let failure = db.change(only_if(write, is_new())).await.unwrap_err();
            assert_eq!(failure, Error::ConditionFailed(vec![(0, Some(held.clone()))]));
        }
        let failure = db.change(only_if(increment("b"), Condition::Exists(Path::new("pk")))).await.unwrap_err();
        assert_eq!(failure, Error::ConditionFailed(vec![(0, None)]));
        assert_eq!((db.stored("a").await, db.stored("b").await), (Some(held), None));
    }

    async fn of_concurrent_creates_one_wins(backend) {
        let db = Db::start(backend).await;
        let attempts = (0..16).map(|number| db.change(only_if(put(thing("a", [("by", number.into())])), is_new())));
        let outcomes = join_all(attempts).await;
        let winners = Vec::from_iter((0..).zip(&outcomes).filter(|(_, outcome)| outcome.is_ok()));
        assert_eq!(winners.len(), 1, "{outcomes:?}");
        assert_eq!(db.stored("a").await, Some(thing("a", [("by", winners[0].0.into())])));
    }

    /// Covers the printer too: precedence, placeholders, and the forms that DynamoDB would refuse.
    async fn random_conditions_hold_where_the_tree_says(backend) {
        let db = Db::start(backend).await;
        let item = Item::from_iter(thing("a", []).into_iter().chain(samples().map(|(name, value)| (name.into(), value))));
        db.change(put(item.clone())).await.unwrap();
        let mut random = fastrand::Rng::with_seed(7);
        let mut held = 0;
        for _ in 0..ROUNDS {
            let condition = condition(&mut random, 2);
            match db.change(only_if(put(item.clone()), condition.clone())).await {
                Ok(_) if condition.holds(&item) => held += 1,
                Err(Error::ConditionFailed(_)) if !condition.holds(&item) => {}
                Err(Error::Unknown(_)) if !db.unless(Backend::Moto, "it crashes on ordering values of different types") => {}
                outcome => panic!("{condition:?} gave {outcome:?}"),
            }
        }
        assert!((ROUNDS / 5..ROUNDS * 4 / 5).contains(&held), "the conditions are one-sided: {held} held");
    }
}

const ROUNDS: usize = 250;

fn samples() -> [(&'static str, Value); 9] {
    [
        ("name", "abc".into()),
        ("a.b", "ab".into()),
        ("size", 3.into()),
        ("count", 10.into()),
        ("flag", Value::Bool(true)),
        ("null", Value::Null),
        ("list", value(json!({"L": [{"S": "ab"}, {"N": "3"}]}))),
        ("map", value(json!({"M": {"name": {"S": "abc"}}}))),
        ("set", value(json!({"SS": ["ab", "c"]}))),
    ]
}

fn condition(random: &mut fastrand::Rng, depth: u32) -> Condition {
    use Comparison::*;
    if depth > 0 {
        let mut parts = Vec::from_iter((0..random.usize(1..4)).map(|_| condition(random, depth - 1)));
        return match random.u8(0..5) {
            0 | 1 => Condition::And(parts),
            2 | 3 => Condition::Or(parts),
            _ => Condition::Not(Box::new(parts.remove(0))),
        };
    }
    let comparison = random.choice([Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual]).unwrap();
    let (own, literal) = (path(random), random.choice(samples()).unwrap().1);
    match random.u8(0..12) {
        0 => Condition::Exists(own),
        1 => Condition::Missing(own),
        2 => Condition::IsKind(own, random.choice(Kind::ALL).unwrap()),
        3 => Condition::BeginsWith(own, literal),
        4 => Condition::Contains(own, "ab".into()),
        5 => Condition::Compare(Operand::Size(own), comparison, Operand::Value(literal)),
        6 => Condition::Compare(Operand::Path(own.clone()), comparison, Operand::Path(own)),
        7 => Condition::Compare(Operand::Path(own), comparison, Operand::Path(path(random))),
        8 => Condition::Compare(Operand::Value(literal), comparison, Operand::Value(3.into())),
        _ => Condition::compare(own, comparison, literal),
    }
}

fn path(random: &mut fastrand::Rng) -> Path {
    match random.u8(0..8) {
        0 => Path::new("absent"),
        1 => Path::new("list").join(Segment::Index(random.usize(0..3))),
        2 => Path::new("map").join(Segment::Name("name".into())),
        _ => Path::new(random.choice(samples()).unwrap().0),
    }
}
