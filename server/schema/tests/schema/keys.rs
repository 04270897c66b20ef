//! Seeded properties of keys, for each form that a field can take in one.

use std::cmp::Ordering;
use std::collections::HashMap;

use fastrand::Rng;
use leadkey_schema::template::{Bounds, Template};
use leadkey_schema::{Blame, Entity, Schema};
use leadkey_store::{Item, Value};

use crate::{any_integer, awkward_text, compile, pick};

#[derive(Clone, Copy, PartialEq, Debug)]
enum Order {
    Rising,
    Falling,
    /// Not kept, though ranges are served.
    Loose,
    NoRanges,
}
use Order::*;

/// Gives a logical value: every number and time is a number.
type Source = fn(&mut Rng) -> Value;

const TEXT: Source = |random| awkward_text(random).as_str().into();
const BYTES: Source = |random| Value::B((0..random.usize(..4)).map(|_| pick(random, &[0, 1, 35, 160, 255])).collect());
const SIGNED: Source = |random| any_integer(random).into();
const UNSIGNED: Source = |random| Value::N((any_integer(random) as u64).into());
const SMALL: Source = |random| random.i64(0..10_000).into();
const DECIMAL: Source = |random| Value::N(format!("{}e{}", any_integer(random), random.i32(-30..30)).parse().unwrap());
const SECONDS: Source = |random| (random.i64(-62_135_596_800..253_402_300_799) >> random.u32(..30)).into();
const MILLIS: Source =
    |random| Value::N(format!("{}e-3", random.i64(-1 << 42..1 << 42) >> random.u32(..40)).parse().unwrap());
const DAYS: Source = |random| (random.i64(-20_000..20_000) * 86_400).into();
const FLAG: Source = |random| Value::Bool(random.bool());

const TIME: &str = "google.protobuf.Timestamp";

/// The type and options of the field `a`, a sort template, its values, and the order of its keys. `b` is text.
const FORMS: &[(&str, &str, &str, Source, Order)] = &[
    ("string", "", "{a}", TEXT, Rising),
    ("string", "", "A#{a}", TEXT, Rising),
    ("string", "", "{a}#{b}", TEXT, Loose),
    ("string", "", "{a}_b_{b}", TEXT, Loose),
    ("string", "", "{a}~", TEXT, Loose),
    ("string", "", "A#{a|or_empty}#{b}", TEXT, Loose),
    ("string", "", "A#{a|escaped}", TEXT, Rising),
    ("string", "", "{a|escaped}#{b|escaped}", TEXT, Rising),
    ("string", "", "A#{a|escaped|or_empty}#{b}", TEXT, Rising),
    ("string", "", "{a|escaped}_{b}", TEXT, NoRanges),
    ("string", "", "{a|desc}", TEXT, Falling),
    ("string", "", "{a|escaped|desc}#{b}", TEXT, Falling),
    ("string", "", "A#{a|desc|or_empty}#{b}", TEXT, Loose),
    ("bytes", "", "{a}", BYTES, Rising),
    ("bytes", "", "{a}#{b}", BYTES, Rising),
    ("bytes", "", "{a}_{b}", BYTES, Loose),
    ("bytes", "", "{a|desc}#{b}", BYTES, Falling),
    ("bool", "", "{a}#{b}", FLAG, NoRanges),
    ("int64", "", "{a}", SIGNED, Rising),
    ("int64", "", "{a}{b}", SIGNED, Rising),
    ("int64", "", "A-{a}-{b}", SIGNED, Rising),
    ("sint64", "", "{a|desc}#{b}", SIGNED, Falling),
    ("int64", "encoding: STRING", "A#{a}", SIGNED, Rising),
    ("int64", "encoding: STRING", "{a}", SIGNED, NoRanges),
    ("int64", "", "{a|plain}-{b}", SIGNED, NoRanges),
    ("uint64", "", "A#{a}", UNSIGNED, Rising),
    ("uint64", "", "{a|desc}", UNSIGNED, Falling),
    ("int32", "", "v{a|pad:4}#{b}", SMALL, Rising),
    ("int32", "", "v{a|pad:4|desc}", SMALL, Falling),
    ("string", "encoding: NUMBER", "{a}", DECIMAL, Rising),
    ("string", "encoding: NUMBER", "{a|plain}#{b}", DECIMAL, NoRanges),
    (TIME, "", "{a}", MILLIS, Rising),
    (TIME, "", "{a}-{b}", SECONDS, Rising),
    (TIME, "", "{a|desc}#{b}", MILLIS, Falling),
    (TIME, "encoding: EPOCH_SECONDS", "{a}", SECONDS, Rising),
    (TIME, "encoding: EPOCH_MILLIS", "{a}#{b}", MILLIS, Rising),
    (TIME, "encoding: EPOCH_MILLIS", "{a|desc}#{b}", MILLIS, Falling),
    (TIME, "time_format: '%Y%m%d#%H%M%S'", "{a}#{b}", SECONDS, Rising),
    (TIME, "time_format: '%Y-%m-%dT%H:%M:%S%.3f%:z'", "A#{a}", MILLIS, Rising),
    (TIME, "time_format: '%d/%m/%Y'", "{a}/{b}", DAYS, NoRanges),
    ("google.type.Date", "", "{a}T{b}", DAYS, Rising),
];

struct Form {
    name: String,
    schema: Schema,
    source: Source,
    order: Order,
    samples: Vec<Sample>,
}

/// Values that the key accepted.
struct Sample {
    a: Value,
    b: Value,
    key: Item,
}

impl Sample {
    fn sort_key(&self) -> &Value {
        self.key.get("SK").unwrap()
    }
}

impl Form {
    fn entity(&self) -> &Entity {
        &self.schema.entities[0]
    }

    fn template(&self) -> &Template {
        &self.entity().key.sort[0]
    }

    fn key(&self, a: &Value, b: &Value) -> Result<Item, leadkey_schema::Fault> {
        let fields = &self.entity().fields;
        let stored = fields[0].ty.store(a.clone()).unwrap().unwrap();
        self.entity().key.render(self.entity(), &Item::from_iter([("a", stored), ("b", b.clone())]), None)
    }
}

fn forms() -> &'static [Form] {
    static ALL: std::sync::OnceLock<Vec<Form>> = std::sync::OnceLock::new();
    let form = |&(ty, options, sort, source, order): &(&str, &str, &str, Source, Order)| {
        let schema = compile(&format!(
            r#"message A {{ option (leadkey.v1.entity) = {{ key: {{ partition: "A" sort: "{sort}" }} shared: true }};
            {ty} a = 1 [(leadkey.v1.field) = {{ {options} }}]; string b = 2; }}"#
        ));
        let name = format!("{ty} {options} in {sort}");
        let mut form = Form { name, schema: schema.unwrap(), source, order, samples: Vec::new() };
        let mut random = Rng::with_seed(3);
        for _ in 0..400 {
            let (a, b) = (source(&mut random), if sort.contains("{b") { TEXT(&mut random) } else { "".into() });
            match form.key(&a, &b) {
                Ok(key) => form.samples.push(Sample { a, b, key }),
                Err(fault) => {
                    assert!(fault.blame() == Blame::Request && ["a", "b"].contains(&fault.field()), "{fault}");
                    let may_be_ambiguous = ty == "string" && !sort.contains("|escaped") && !sort.contains("|desc");
                    let is_empty = a.size() == 0 || (sort.contains("{b") && b.size() == 0);
                    assert!(is_empty || may_be_ambiguous, "{}: {a:?}, {b:?}: {fault}", form.name);
                }
            }
        }
        assert!(form.samples.len() > 150, "{}", form.name);
        form
    };
    ALL.get_or_init(|| FORMS.iter().map(form).collect())
}

#[test]
fn keys_read_back_as_the_values_that_made_them() {
    for form in forms() {
        for Sample { a, b, key } in &form.samples {
            let (entity, mut record) = (form.entity(), key.clone());
            entity.hydrate(&form.schema, &mut record, &form.schema.recognize(entity, key).unwrap()).unwrap();
            let read = |at: usize| {
                let field = &entity.fields[at];
                field.ty.load(record.get(&field.attribute).unwrap_or(&Value::Null)).unwrap().into_owned()
            };
            assert_eq!((&read(0), &read(1)), (a, b), "{}: {key:?}", form.name);
        }
    }
}

#[test]
fn distinct_values_never_share_a_key() {
    for form in forms() {
        let mut makers = HashMap::new();
        for Sample { a, b, key } in &form.samples {
            assert_eq!(*makers.entry(key).or_insert((a, b)), (a, b), "{}", form.name);
        }
    }
}

#[test]
fn key_order_is_value_order() {
    for form in forms().iter().filter(|form| matches!(form.order, Rising | Falling)) {
        let mut samples = Vec::from_iter(&form.samples);
        samples.sort_by(|x, y| x.sort_key().order(y.sort_key()).unwrap());
        let wrong = if form.order == Rising { Ordering::Greater } else { Ordering::Less };
        for pair in samples.windows(2) {
            assert_ne!(pair[0].a.order(&pair[1].a), Some(wrong), "{}: {:?}, {:?}", form.name, pair[0].key, pair[1].key);
        }
    }
}

#[test]
fn a_key_range_holds_every_value_within_its_bounds() {
    let mut random = Rng::with_seed(4);
    for form in forms() {
        let (mut inside, mut excluded) = (0, 0);
        for _ in 0..150 {
            let mut bound = || pick(&mut random, &[0, 1, 2]).eq(&0).then(|| random.usize(..form.samples.len()));
            let known = [bound(), bound()].map(|at| at.map(|at| form.samples[at].a.clone()));
            let [from, to] = known.map(|known| known.or_else(|| random.bool().then(|| (form.source)(&mut random))));
            let sample = &form.samples[random.usize(..form.samples.len())].a;
            let bounds = match random.u8(..4) {
                _ if form.order == NoRanges => Bounds { equal: Some(sample), ..Bounds::default() },
                0 => Bounds { equal: Some(sample), ..Bounds::default() },
                1 if sample.as_number().is_none() => Bounds { prefix: from.as_ref(), ..Bounds::default() },
                _ => Bounds { from: from.as_ref(), to: to.as_ref(), ..Bounds::default() },
            };
            let range =
                form.template().interval(|slot| if slot.name == "a" { bounds } else { Bounds::default() }).unwrap();
            for sample in &form.samples {
                let is_wanted = within(&sample.a, bounds.from, bounds.to)
                    && bounds.equal.is_none_or(|equal| *equal == sample.a)
                    && bounds.prefix.is_none_or(|prefix| sample.a.begins_with(prefix));
                let is_read = !range.is_empty() && within(sample.sort_key(), range.from.as_ref(), range.to.as_ref());
                assert!(is_read || !is_wanted, "{}: {bounds:?} gives {range:?}, without {:?}", form.name, sample.key);
                inside += usize::from(is_wanted);
                excluded += usize::from(!is_read);
            }
        }
        assert!(inside > 100 && excluded > 5_000, "{}: {inside} wanted, {excluded} left unread", form.name);
    }
}

fn within(value: &Value, from: Option<&Value>, to: Option<&Value>) -> bool {
    from.is_none_or(|from| from.order(value).unwrap().is_le()) && to.is_none_or(|to| value.order(to).unwrap().is_le())
}

#[test]
fn any_stored_key_is_read_or_passed_over() {
    let mut random = Rng::with_seed(5);
    for form in forms() {
        for sample in form.samples.iter().filter(|sample| sample.sort_key().as_text().is_some()) {
            let mut text = sample.sort_key().as_text().unwrap().to_owned();
            let at = text.floor_char_boundary(random.usize(..=text.len()));
            text.replace_range(at..text.ceil_char_boundary(at + random.usize(..3)), &awkward_text(&mut random));
            let mut item = Item::from_iter([("PK", "A".into()), ("SK", text.as_str().into())]);
            if let Some(recognized) = form.schema.recognize(form.entity(), &item)
                && let Err(fault) = form.entity().hydrate(&form.schema, &mut item, &recognized)
            {
                assert!(fault.blame() == Blame::StoredItem && ["a", "b"].contains(&fault.field()), "{fault}");
            }
        }
    }
}

#[test]
fn a_key_of_nothing_but_delimiters_is_passed_over_without_trying_every_split() {
    let schema = compile(
        r#"message A { option (leadkey.v1.entity) = {
        key: { partition: "A" sort: "{a}#{b}#{c}#{d}#{e}#{f}#{n}" } shared: true };
        string a = 1; string b = 2; string c = 3; string d = 4; string e = 5; string f = 6; int32 n = 7; }"#,
    );
    let (schema, item) =
        (schema.unwrap(), Item::from_iter([("PK", "A".into()), ("SK", "#".repeat(1024).as_str().into())]));
    assert!(schema.recognize(&schema.entities[0], &item).is_none());
}

fn with_time(format: &str, sort: &str) -> Result<Schema, leadkey_schema::Problems> {
    compile(&format!(
        r#"message A {{ option (leadkey.v1.entity) = {{ key: {{ partition: "A" sort: "{sort}" }} shared: true }};
        {TIME} a = 1 [(leadkey.v1.field).time_format = "{format}"]; }}"#
    ))
}

#[test]
fn only_a_time_that_sorts_by_its_digits_can_be_reversed() {
    for format in ["%Y-%m-%e", "%Y%m%d %k:%M"] {
        assert!(with_time(format, "A#{a}").unwrap().entities[0].key.sort[0].slots[0].sorts());
        assert!(with_time(format, "A#{a|desc}").unwrap_err().to_string().contains("for `|desc` to reverse"));
    }
}

#[test]
fn a_time_that_would_be_out_of_order_in_its_key_is_refused() {
    for format in ["%-Y-%m-%d", "%_Y-%m-%d"] {
        let schema = with_time(format, "A#{a|desc}").unwrap();
        let store = |seconds: i64| schema.entities[0].fields[0].ty.store(seconds.into());
        assert_eq!(store(0), Ok(Some("1970-01-01".into())));
        assert_eq!(store(-40_000_000_000).unwrap_err().blame(), Blame::Request);
    }
}
