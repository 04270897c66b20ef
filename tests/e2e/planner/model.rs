//! What the methods of `planner.proto` should do, with no keys, conditions or store.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    pub id: String,
    pub team: String,
    pub email: String,
    pub active: bool,
    pub points: i64,
    pub credit: i64,
    pub tags: BTreeSet<String>,
    pub version: i64,
}

/// The member in the response, or the reason for the refusal.
type Expected = Result<Option<Member>, &'static str>;

const FIELDS: [&str; 6] = ["team", "email", "active", "points", "credit", "tags"];

#[derive(Default)]
pub struct Model {
    pub members: BTreeMap<String, Member>,
}

fn pick(rng: &mut Rng, choices: &[&str]) -> String {
    rng.choice(choices).unwrap().to_string()
}

impl Member {
    pub fn from_json(json: &Value) -> Self {
        serde_json::from_value(json.clone()).unwrap()
    }

    /// About half of its fields are left at their defaults.
    fn random(rng: &mut Rng) -> Self {
        Self {
            id: pick(rng, &["a", "b", "c", "d", "e", "f"]),
            team: pick(rng, &["", "", "red", "red", "blue"]),
            email: pick(rng, &["", "", "", "", "w", "x", "y", "z"]),
            active: rng.bool(),
            points: rng.i64(-4..6).max(0),
            credit: if rng.bool() { 0 } else { rng.i64(-20..20) },
            tags: (0..rng.u32(0..2)).map(|_| pick(rng, &["p", "q"])).collect(),
            version: rng.i64(-12..4).max(0),
        }
    }

    fn with(&self, fields: &[&str], from: &Self) -> Self {
        let (mut merged, from) = (json!(self), json!(from));
        fields.iter().for_each(|field| merged[field] = from[field].clone());
        Self::from_json(&merged)
    }
}

impl Model {
    /// Makes a random call on the model.
    pub fn step(&mut self, rng: &mut Rng) -> (&'static str, Value, Expected) {
        let (given, other) = (Member::random(rng), Member::random(rng).id);
        let (amount, tag) = (rng.i64(-3..6), pick(rng, &["p", "q", "r"]));
        let change = json!({"id": given.id, "amount": amount, "tag": tag});
        let mask: Vec<&str> = FIELDS.into_iter().filter(|_| rng.u32(0..3) == 0).collect();
        match rng.u32(0..10) {
            0 | 1 => ("Create", json!({"member": given}), self.create(&given)),
            2 => ("Put", json!({"member": given}), self.put(&given)),
            3 | 4 => ("Update", json!({"member": given, "update_mask": mask.join(",")}), self.update(&given, &mask)),
            5 => {
                let deleted = self.find(&given.id, given.version).map(|_| self.members.remove(&given.id));
                ("Delete", json!({"id": given.id, "version": given.version}), deleted)
            }
            6 | 7 => ("Score", change, self.score(&given.id, amount, tag)),
            8 => ("Spend", change, self.spend(&given.id, amount, &tag)),
            _ => ("Transfer", json!({"from": given.id, "to": other}), self.transfer(&given.id, &other)),
        }
    }

    fn find(&self, id: &str, version: i64) -> Result<Member, &'static str> {
        let member = self.members.get(id).ok_or("NOT_FOUND")?;
        if [0, member.version].contains(&version) { Ok(member.clone()) } else { Err("STALE_ETAG") }
    }

    fn save(&mut self, mut member: Member) -> Expected {
        if member.points < 0 {
            return Err("BAD_REQUEST");
        }
        if !member.email.is_empty()
            && self.members.values().any(|other| other.email == member.email && other.id != member.id)
        {
            return Err("NOT_UNIQUE");
        }
        member.version = self.members.get(&member.id).map_or(0, |old| old.version) + 1;
        self.members.insert(member.id.clone(), member.clone());
        Ok(Some(member))
    }

    fn create(&mut self, given: &Member) -> Expected {
        if self.members.contains_key(&given.id) { Err("ALREADY_EXISTS") } else { self.save(given.clone()) }
    }

    fn put(&mut self, given: &Member) -> Expected {
        if given.version > 0 {
            self.find(&given.id, given.version)?;
        }
        self.save(given.clone())
    }

    fn update(&mut self, given: &Member, mask: &[&str]) -> Expected {
        let (json, defaults) = (json!(given), json!(Member::default()));
        let populated: Vec<&str> = FIELDS.into_iter().filter(|field| json[field] != defaults[field]).collect();
        self.save(self.find(&given.id, given.version)?.with(if mask.is_empty() { &populated } else { mask }, given))
    }

    fn score(&mut self, id: &str, amount: i64, tag: String) -> Expected {
        let mut member = self.find(id, 0).unwrap_or(Member { id: id.into(), ..Member::default() });
        member.points += amount;
        member.tags.insert(tag);
        self.save(member)
    }

    fn spend(&mut self, id: &str, amount: i64, tag: &str) -> Expected {
        let mut member = self.find(id, 0)?;
        member.credit += amount;
        member.tags.remove(tag);
        if member.active { Err("CONDITION_FAILED") } else { self.save(member) }
    }

    fn transfer(&mut self, from: &str, to: &str) -> Expected {
        if from == to {
            return Err("BAD_REQUEST");
        }
        let (from, to) = (self.find(from, 0)?, self.find(to, 0)?);
        if from.points < 2 {
            return Err("CONDITION_FAILED");
        }
        self.save(Member { points: from.points - 2, ..from })?;
        self.save(Member { points: to.points + 2, ..to }).map(|_| None)
    }
}
