//! Random writes, and the judging of their answers.

use chrono::{SecondsFormat, TimeDelta, Utc};
use serde_json::{Value as Json, json};

use super::Run;
use super::calls::{Call, wrong_outcome};
use super::model::{Change, Fields, Key, TENANTS, can_read, fits, to_message};
use super::pair::Side;
use super::progress::Wait;
use super::report::Fault;
use super::version::Feature::*;
use super::version::Version;
use crate::generate::{chance, pick};

/// The first few are written at random. The rest are written once, before the rollout, so only `backfill` mends them.
pub const IDS: [&str; 10] = ["a", "c", "e", "g", "i", "k", "b", "f", "j", "l"];
const BUSY_IDS: usize = 6;

const FIELDS: [&str; 10] = ["title", "owner", "colour", "email", "state", "stock", "price", "due", "tags", "expiry"];
pub const OWNERS: [&str; 2] = ["ann", "bob"];
pub const COLOURS: [&str; 2] = ["red", "blue"];

struct Write {
    /// Only an `Add` has several, which make a transaction.
    keys: Vec<Key>,
    change: Change,
    etag: Option<Json>,
    insists: bool,
}

impl Run<'_> {
    /// Gives the old schema its items.
    pub(super) async fn fill(&mut self) -> Result<(), Fault> {
        for key in TENANTS.into_iter().flat_map(|tenant| IDS[2..].iter().map(move |id| (tenant, *id))) {
            let mut fields = self.fields(&self.version_at(0), &FIELDS[..FIELDS.len() - 1]);
            fields.insert("email".into(), json!(format!("{}@", key.1)));
            self.write(0, Write { keys: vec![key], change: Change::Create(fields), etag: None, insists: true }).await?;
        }
        self.calls(20).await
    }

    /// Values that this version can take, for most of these fields.
    fn fields(&mut self, version: &Version, names: &[&str]) -> Fields {
        let (rng, mut fields) = (&mut self.rng, Fields::new());
        let from_now = |hours| (Utc::now() + TimeDelta::hours(hours)).to_rfc3339_opts(SecondsFormat::Secs, true);
        for name in names {
            let value = match *name {
                _ if chance(rng, if *name == "expiry" { 65 } else { 20 }) => continue,
                "title" => json!(format!("t{}", rng.u16(..))),
                "owner" => json!(pick(rng, &OWNERS)),
                "colour" => json!(pick(rng, &COLOURS)),
                "email" => json!(pick(rng, &["p@", "q@", "r@", "s@", "t@", "u@", "b@", "f@"])),
                "state" => json!(pick(rng, &["OPEN", "CLOSED", "CLOSED", "ARCHIVED"])),
                "stock" => json!(pick(rng, &[1, 7, i64::from(i32::MAX), i64::from(i32::MAX), 5_000_000_000])),
                "price" => json!(pick(rng, &[-1, 2, 9, 10, 100])),
                "due" => json!(pick(rng, &["2031-02-03T04:05:06Z", "2032-11-12T00:00:00.250Z"])),
                "tags" => pick(rng, &[json!(["x"]), json!(["y"]), json!(["z"]), json!(["y", "x"])]),
                _ => json!(from_now(pick(rng, &[-1, 48]))),
            };
            let field = Fields::from_iter([(name.to_string(), value)]);
            if fits(version, &field) {
                fields.extend(field);
            }
        }
        fields
    }

    pub(super) async fn random_write(&mut self, slot: usize, tenant: &'static str) -> Result<(), Fault> {
        let version = self.version_at(slot);
        let mut ids = IDS[..BUSY_IDS].to_vec();
        self.rng.shuffle(&mut ids);
        let mut keys = vec![(tenant, ids[0])];
        let exists = self.model.items.contains_key(&keys[0]);
        let change = match self.rng.u8(..20) {
            choice if choice == 0 || (choice < 10 && !exists) => Change::Create(self.fields(&version, &FIELDS)),
            0..4 | 10 => Change::Put(self.fields(&version, &FIELDS)),
            4..14 => {
                let names = if version.has(ExpireTime) { &FIELDS[..] } else { &FIELDS[..FIELDS.len() - 1] };
                let count = self.rng.usize(1..4);
                let mask = self.rng.choose_multiple(names.iter().copied(), count);
                Change::Update { fields: self.fields(&version, &mask), mask, is_upsert: chance(&mut self.rng, 30) }
            }
            14..17 => {
                keys.extend(chance(&mut self.rng, 35).then_some((tenant, ids[1])));
                Change::Add(pick(&mut self.rng, &[1, 3, -1]))
            }
            _ => Change::Delete,
        };
        let takes_etag = version.has(Etag) && !matches!(change, Change::Create(_) | Change::Add(_));
        let etag = match self.rng.u8(..10) {
            0..3 if takes_etag => self.model.items.get(&keys[0]).and_then(|item| item.filled.get("etag")).cloned(),
            3..5 if takes_etag => {
                let stale = self.model.stale_etags.get(&keys[0]).and_then(|etags| etags.last());
                Some(stale.cloned().unwrap_or(json!("never-shown")))
            }
            _ => None,
        };
        self.write(slot, Write { keys, change, etag, insists: false }).await
    }

    /// The items that are written at random, and have an email that another has.
    pub(super) fn duplicates(&self) -> Vec<Key> {
        let busy = self.model.items.iter().filter(|(key, _)| IDS[..BUSY_IDS].contains(&key.1));
        let emails = busy.filter_map(|(key, item)| Some((*key, item.fields.get("email")?)));
        emails.filter(|(key, email)| !self.model.holders(*key, email).is_empty()).map(|(key, _)| key).collect()
    }

    pub(super) async fn delete_duplicates(&mut self) -> Result<(), Fault> {
        while let Some(key) = self.duplicates().pop() {
            self.write(0, Write { keys: vec![key], change: Change::Delete, etag: None, insists: true }).await?;
        }
        Ok(())
    }

    async fn write(&mut self, slot: usize, write: Write) -> Result<(), Fault> {
        let (version, keys) = (self.version_at(slot), &write.keys);
        let is_unique = !self.pair.adds(UniqueEmail) || self.progress.is_built;
        let evaluate = |key: &Key| self.model.evaluate(&version, *key, &write.change, write.etag.as_ref(), is_unique);
        let outcomes = Vec::from_iter(keys.iter().map(evaluate));
        let refusals = Vec::from_iter(outcomes.iter().flat_map(|outcome| outcome.refusal));
        let expected = if refusals.contains(&"NOT_FOUND") { "NOT_FOUND" } else { refusals.first().unwrap_or(&"OK") };

        let afters = || outcomes.iter().flat_map(|it| &it.after);
        let stores_new = afters().any(|after| !can_read(&self.pair.old, after));
        let suits_both = afters().all(|after| fits(&self.pair.old, after));
        let is_beyond_old = stores_new || (write.etag.is_some() && self.pair.adds(Etag));
        let mut call = Call { keys: keys.clone(), insists: write.insists, ..request(slot, &version, &write) };
        call.wait = self.wait_of_write(slot, is_beyond_old);
        call.idempotency_key = chance(&mut self.rng, 15).then(|| format!("k{}", self.history.len()));
        let response = match self.send(&call).await? {
            None => return Ok(()),
            Some(Ok(response)) if expected == "OK" => response,
            Some(Err(reason)) if reason == expected => return Ok(()),
            Some(Err(reason))
                if reason == "NOT_UNIQUE" && expected == "OK" && outcomes.iter().any(|it| it.may_clash) =>
            {
                return Ok(());
            }
            Some(answer) => return Err(wrong_outcome(&call, expected, &answer)),
        };
        if is_beyond_old && self.progress.old_is_live() {
            return Err(Fault::new("a write was not held back", "an old sidecar is live").of(keys[0]));
        }
        for (key, outcome) in keys.iter().zip(outcomes) {
            let item = self.model.commit(&version, *key, outcome.after);
            self.listings.iter_mut().for_each(|listing| listing.note_write(*key, &self.model));
            if let (Some(item), 1) = (item, keys.len()) {
                self.compare(slot, *key, item, &response)?;
            }
        }
        if call.idempotency_key.is_some() && suits_both && !is_beyond_old {
            self.repeat(call, &write).await
        } else {
            Ok(())
        }
    }

    /// A repeat succeeds on any sidecar that could take the same bytes. Later reads show that it wrote nothing.
    async fn repeat(&mut self, first: Call, write: &Write) -> Result<(), Fault> {
        let slot = self.running_slot().unwrap_or(first.slot);
        if matches!(&write.change, Change::Update { mask, .. } if mask.contains(&"expiry") && self.pair.adds(ExpireTime))
        {
            return Ok(());
        }
        let Call { request, .. } = request(slot, &self.version_at(slot), write);
        self.send_ok(&Call { slot, request, wait: self.wait_of_write(slot, false), ..first }).await.map(drop)
    }

    fn wait_of_write(&self, slot: usize, is_beyond_old: bool) -> Wait {
        match self.progress.slots[slot].side {
            Side::New if is_beyond_old => self.progress.for_old_to_go(),
            Side::Old
                if [ColourIndex, UniqueEmail, IndexShards, IndexPrefix].into_iter().any(|it| self.pair.adds(it)) =>
            {
                self.progress.for_rollback()
            }
            _ => Wait::Never,
        }
    }

    /// Creates a note or an event.
    pub(super) async fn create_name(&mut self, slot: usize, tenant: &'static str) -> Result<(), Fault> {
        let name = format!("n{:05}", self.history.len());
        let (mut call, mut list) = (Call::new(slot, tenant, "CreateEvent", json!({"name": name})), "ListEvents");
        if self.version_at(slot).has(Notes) && chance(&mut self.rng, 60) {
            let request = json!({"shelf": tenant, "item": pick(&mut self.rng, &IDS), "name": name});
            (call, list) = (Call::new(slot, tenant, "CreateNote", request), "ListNotes");
            if self.pair.adds(Notes) {
                call.wait = self.progress.for_old_to_go();
            }
        }
        if self.send_ok(&call).await?.is_some() {
            self.model.names.entry((list, tenant)).or_default().insert(name);
        }
        Ok(())
    }
}

fn request(slot: usize, version: &Version, Write { keys, change, etag, .. }: &Write) -> Call {
    let (tenant, id) = keys[0];
    let item = |fields: &Fields| {
        let mut message = to_message(version, keys[0], fields);
        if let Some(etag) = etag {
            message["etag"] = etag.clone();
        }
        message
    };
    let (method, request) = match change {
        Change::Create(fields) => ("Create", item(fields)),
        Change::Put(fields) => ("Put", item(fields)),
        Change::Update { fields, mask, is_upsert } => {
            (if *is_upsert { "Upsert" } else { "Update" }, json!({"item": item(fields), "update_mask": mask.join(",")}))
        }
        Change::Add(amount) if keys.len() == 1 => ("Add", json!({"shelf": tenant, "id": id, "amount": amount})),
        Change::Add(amount) => ("AddToAll", json!({"shelf": tenant, "ids": [id, keys[1].1], "amount": amount})),
        Change::Delete => ("Delete", item(&Fields::new())),
    };
    Call::new(slot, tenant, method, request)
}
