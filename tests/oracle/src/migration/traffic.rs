//! Clients that each own a range of ids, and so know what every answer must be while the others run.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use chrono::{DateTime, Utc};
use fastrand::Rng;
use leadkey_tests::{Caller, Reply};
use serde_json::{Value as Json, json};
use tokio::sync::RwLock;

use super::users::{TENANTS, id, loaded, tenant_of};
use super::{Calls, SIDECARS};
use crate::generate::{chance, pick};

/// Sends each call to a random sidecar. One that restarts is first taken out, once its calls have ended.
pub struct Balancer {
    pub callers: [RwLock<Caller>; SIDECARS],
    /// For each tenant.
    pub tokens: [String; 2],
    pub calls: Cell<Calls>,
}

impl Balancer {
    async fn call(&self, tenant: &str, method: &str, request: &Json) -> Reply {
        let first = fastrand::usize(..SIDECARS);
        let caller = (first..first + SIDECARS).find_map(|slot| self.callers[slot % SIDECARS].try_read().ok());
        let caller = caller.expect("only one sidecar restarts at a time");
        let token = &self.tokens[usize::from(tenant != TENANTS[0])];
        let reply = caller.with("authorization", token).call(method, request.clone()).await;
        let mut calls = self.calls.get();
        match method {
            "Get" => calls.gets += 1,
            "List" => calls.pages += 1,
            _ => calls.writes += 1,
        }
        self.calls.set(calls);
        reply
    }
}

pub struct Client<'a> {
    balancer: &'a Balancer,
    rng: Rng,
    numbers: Range<u64>,
    /// Each as it must be shown, with its etag and times.
    pub users: BTreeMap<u64, Json>,
}

fn wrong(method: &str, request: &Json, expected: impl ToString, reply: &Reply) -> String {
    let answer =
        reply.result.as_ref().map_or_else(|it| format!("{} {} {}", it.code, it.reason, it.message), Json::to_string);
    format!("{method} {request} should give {}, and gave {answer}", expected.to_string())
}

impl<'a> Client<'a> {
    pub fn new(balancer: &'a Balancer, seed: u64, numbers: Range<u64>) -> Self {
        let users = numbers.clone().step_by(2).map(|number| (number, loaded(number))).collect();
        Self { balancer, rng: Rng::with_seed(seed), numbers, users }
    }

    pub async fn random_call(&mut self) -> Result<(), String> {
        let number = self.rng.u64(self.numbers.clone());
        match self.rng.u8(..10) {
            0 => {
                let (tenant, size) = (pick(&mut self.rng, &TENANTS), pick(&mut self.rng, &[3, 10, 50]));
                self.list(tenant, number..self.numbers.end.min(number + 40), size).await
            }
            // Half of the loaded users are never written, so only the backfill touches them.
            1..6 if !number.is_multiple_of(4) => self.write(number).await,
            _ => self.get(number).await,
        }
    }

    pub async fn list_all(&self) -> Result<(), String> {
        for tenant in TENANTS {
            self.list(tenant, self.numbers.clone(), 100).await?;
        }
        Ok(())
    }

    async fn get(&mut self, number: u64) -> Result<(), String> {
        let tenant = if chance(&mut self.rng, 10) { pick(&mut self.rng, &TENANTS) } else { tenant_of(number) };
        let request = json!({"id": id(number)});
        let reply = self.balancer.call(tenant, "Get", &request).await;
        match self.users.get(&number).filter(|user| user["tenant"] == tenant) {
            Some(user) if reply.result.as_ref().ok() != Some(user) => Err(wrong("Get", &request, user, &reply)),
            None if reply.outcome() != "NOT_FOUND" => Err(wrong("Get", &request, "NOT_FOUND", &reply)),
            _ => Ok(()),
        }
    }

    /// Each page can come from another sidecar.
    async fn list(&self, tenant: &str, numbers: Range<u64>, size: usize) -> Result<(), String> {
        let mut request = json!({"first": id(numbers.start), "last": id(numbers.end - 1), "page_size": size});
        let mut owed = self.users.range(numbers).map(|(_, user)| user).filter(|user| user["tenant"] == tenant);
        loop {
            let reply = self.balancer.call(tenant, "List", &request).await;
            let Ok(page) = &reply.result else { return Err(wrong("List", &request, "a page", &reply)) };
            for shown in page["users"].as_array().into_iter().flatten() {
                let expected = owed.next();
                if expected != Some(shown) {
                    return Err(format!("List {request} gave {shown} in place of {}", json!(expected)));
                }
            }
            let Some(token) = page.get("next_page_token") else {
                return owed.next().map_or(Ok(()), |user| Err(format!("List {request} left out {user}")));
            };
            request["page_token"] = token.clone();
        }
    }

    async fn write(&mut self, number: u64) -> Result<(), String> {
        let (tenant, before) = (tenant_of(number), self.users.get(&number).cloned());
        let mut user = json!({"id": id(number), "name": format!("n{}", self.rng.u32(..)), "visits": self.rng.u16(1..)});
        let method = match before {
            Some(_) => pick(&mut self.rng, &["Update", "Update", "Update", "Put", "Delete", "Create"]),
            None => pick(&mut self.rng, &["Create", "Put", "Update", "Update"]),
        };
        let mut expected = match (method, &before) {
            ("Create", Some(_)) => "ALREADY_EXISTS",
            ("Update", None) => "NOT_FOUND",
            _ => "OK",
        };
        let mut after = user.clone();
        match (&before, self.rng.u8(..10)) {
            (Some(before), 0..6) if method != "Create" => user["etag"] = before["etag"].clone(),
            (Some(_), 6) if method != "Create" => (user["etag"], expected) = (json!("never-shown"), "STALE_ETAG"),
            _ => {}
        }
        let request = match method {
            "Update" => {
                let (changed, kept) = pick(&mut self.rng, &[("name", "visits"), ("visits", "name")]);
                after[kept] = json!(before.as_ref().map(|before| &before[kept]));
                user[kept] = Json::Null;
                json!({"user": user, "update_mask": changed})
            }
            "Delete" => json!({"id": user["id"], "etag": user["etag"]}),
            _ => user,
        };
        let reply = self.balancer.call(tenant, method, &request).await;
        if reply.outcome() != expected {
            return Err(wrong(method, &request, expected, &reply));
        }
        match &reply.result {
            Err(_) => {}
            Ok(_) if method == "Delete" => drop(self.users.remove(&number)),
            Ok(shown) => {
                after["tenant"] = json!(tenant);
                for name in ["etag", "created", "updated"] {
                    after[name] = shown[name].clone();
                }
                if *shown != after || !follows(before.as_ref(), shown) {
                    return Err(wrong(method, &request, format!("{after}, after {}", json!(before)), &reply));
                }
                self.users.insert(number, after);
            }
        }
        Ok(())
    }
}

/// Whether the etag and times are those of a write to this user.
fn follows(before: Option<&Json>, after: &Json) -> bool {
    let updated = |user: &Json| user["updated"].as_str()?.parse::<DateTime<Utc>>().ok();
    let is_filled = after["etag"].is_string() && updated(after).is_some();
    is_filled
        && before.map_or(after["created"] == after["updated"], |before| {
            after["created"] == before["created"] && after["etag"] != before["etag"] && updated(after) > updated(before)
        })
}
