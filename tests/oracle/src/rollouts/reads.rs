//! Gets and lists, and the judging of the items that they show.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::Run;
use super::calls::{Call, wrong_outcome};
use super::model::{Item, Key, Model, TENANTS, integer};
use super::report::Fault;
use super::version::Feature::*;
use super::version::{INDEX_MOVES, TABLE_MOVES, Version};
use super::writes::{COLOURS, IDS, OWNERS};
use crate::generate::{chance, pick};

/// Lists that are under way at once. Each gets a page now and then, so its tokens cross sidecars and events.
const OPEN_LISTINGS: usize = 3;

/// A paged query, in the order of ids.
#[derive(Debug)]
pub struct Listing {
    tenant: &'static str,
    method: &'static str,
    request: Json,
    /// The last id that it has given.
    position: String,
    /// The ids that are yet to come, and have matched since the first page. Others may come too.
    owed: BTreeSet<&'static str>,
    /// The schema that gave its page token.
    issuer: Option<Version>,
    /// It reads an index, and a backfill has moved keys meanwhile. By `docs/moves.md` it can miss or repeat an item.
    meets_moves: bool,
}

impl Listing {
    fn new(model: &Model, tenant: &'static str, method: &'static str, request: Json) -> Self {
        let mut listing = Self {
            tenant,
            method,
            request,
            position: String::new(),
            owed: BTreeSet::new(),
            issuer: None,
            meets_moves: false,
        };
        listing.owed = IDS.into_iter().filter(|id| listing.matches(model, id)).collect();
        listing
    }

    fn matches(&self, model: &Model, id: &'static str) -> bool {
        let Some(Item { fields, .. }) = model.items.get(&(self.tenant, id)) else { return false };
        let is_equal = |name| self.request.get(name).is_none_or(|wanted| fields.get(name) == Some(wanted));
        let least = self.request["least"].as_i64().unwrap_or(i64::MIN);
        is_equal("owner") && is_equal("colour") && integer(fields, "price") >= least
    }

    pub fn note_backfill(&mut self, version: &Version) {
        let moves_keys = TABLE_MOVES.iter().chain(&INDEX_MOVES).any(|feature| version.formerly.contains(feature));
        self.meets_moves |= moves_keys && self.method != "List";
    }

    pub fn note_write(&mut self, (tenant, id): Key, model: &Model) {
        if tenant == self.tenant && !self.matches(model, id) {
            self.owed.remove(id);
        }
    }
}

fn list<'a>(response: &'a Json, name: &str) -> &'a [Json] {
    response[name].as_array().map_or(&[], Vec::as_slice)
}

impl Run<'_> {
    pub(super) fn compare(&mut self, slot: usize, key: Key, mut item: Item, shown: &Json) -> Result<(), Fault> {
        let wrong = |detail: &str| Fault::new("a wrong item", format!("{detail}, in {shown}")).of(key);
        let stale_etags = self.model.stale_etags.get(&key).map_or(&[][..], Vec::as_slice);
        item.compare(key, shown, stale_etags).map_err(|detail| wrong(&detail))?;
        let is_new = self.pair.adds(Etag);
        match shown.get("etag") {
            None if self.version_at(slot).has(Etag) && (!is_new || self.progress.is_complete) => {
                return Err(wrong("it has no etag"));
            }
            Some(_) if is_new && self.progress.old_is_live() && !self.progress.has_rolled_back => {
                return Err(wrong("it has an etag while an old sidecar is live"));
            }
            _ => {}
        }
        self.model.items.entry(key).and_modify(|known| *known = item);
        Ok(())
    }

    fn compare_stored(&mut self, slot: usize, key: Key, shown: &Json) -> Result<(), Fault> {
        match self.model.items.get(&key) {
            Some(item) => self.compare(slot, key, item.clone(), shown),
            None => Err(Fault::new("a wrong item", format!("there is no {shown}")).of(key)),
        }
    }

    pub(super) async fn get(&mut self, slot: usize, tenant: &'static str) -> Result<(), Fault> {
        let shelf = if chance(&mut self.rng, 20) { pick(&mut self.rng, &TENANTS) } else { tenant };
        let key = (shelf, pick(&mut self.rng, &IDS));
        let call = Call::new(slot, tenant, "Get", json!({"shelf": shelf, "id": key.1}));
        let expected = if shelf == tenant && self.model.items.contains_key(&key) { "OK" } else { "NOT_FOUND" };
        match self.send(&call).await? {
            None => Ok(()),
            Some(Ok(shown)) if expected == "OK" => self.compare_stored(slot, key, &shown),
            Some(Err(reason)) if reason == expected => Ok(()),
            Some(answer) => Err(wrong_outcome(&call, expected, &answer).of(key)),
        }
    }

    pub(super) async fn get_all(&mut self, slot: usize, tenant: &'static str) -> Result<(), Fault> {
        let mut ids = IDS.to_vec();
        self.rng.shuffle(&mut ids);
        let call = Call::new(slot, tenant, "GetAll", json!({"shelf": tenant, "ids": ids}));
        let Some(response) = self.send_ok(&call).await? else { return Ok(()) };
        ids.retain(|id| self.model.items.contains_key(&(tenant, id)));
        if ids.len() != list(&response, "items").len() {
            return Err(Fault::new("a wrong list", format!("GetAll should give {ids:?}")));
        }
        ids.iter()
            .zip(list(&response, "items"))
            .try_for_each(|(id, shown)| self.compare_stored(slot, (tenant, id), shown))
    }

    /// Each query that the sidecar has, by its method and request.
    fn queries(&self, slot: usize, tenant: &str) -> Vec<(&'static str, Json)> {
        let mut queries = vec![("List", json!({"shelf": tenant})), ("List", json!({"shelf": tenant, "least": 9}))];
        queries.extend(OWNERS.map(|owner| ("ListByOwner", json!({"owner": owner}))));
        if self.version_at(slot).has(ColourIndex) {
            queries.extend(COLOURS.map(|colour| ("ListByColour", json!({"colour": colour}))));
        }
        queries
    }

    pub(super) async fn random_page(&mut self, slot: usize, tenant: &'static str) -> Result<(), Fault> {
        let position = self.rng.usize(..=OPEN_LISTINGS);
        let has_method = |listing: &Listing| listing.method != "ListByColour" || self.version_at(slot).has(ColourIndex);
        let listing = if self.listings.get(position).is_some_and(has_method) {
            self.listings.remove(position)
        } else {
            let (method, request) = self.rng.choice(self.queries(slot, tenant)).expect("every version has queries");
            Listing::new(&self.model, tenant, method, request)
        };
        let size = pick(&mut self.rng, &[1, 2, 3, 20]);
        let unfinished = self.page(slot, listing, size).await?;
        self.listings.extend(unfinished.filter(|listing| listing.request.get("page_token").is_some()));
        self.listings.truncate(OPEN_LISTINGS);
        Ok(())
    }

    /// Gives the listing back unless it has ended.
    async fn page(&mut self, slot: usize, mut listing: Listing, size: usize) -> Result<Option<Listing>, Fault> {
        listing.request["page_size"] = json!(size);
        let mut call = Call::new(slot, listing.tenant, listing.method, listing.request.clone());
        let is_undone = self.progress.has_rolled_back && INDEX_MOVES.into_iter().any(|it| self.pair.adds(it));
        if (listing.method == "ListByColour" && self.pair.adds(ColourIndex))
            || (listing.method == "ListByOwner" && is_undone)
        {
            call.wait = self.progress.for_backfill();
        }
        if self.backfill.is_some() {
            listing.note_backfill(&self.pair.new);
        }
        let version = self.version_at(slot);
        let is_void = listing.issuer.as_ref().is_some_and(|issuer| match listing.method {
            "ListByOwner" => issuer.former_owner_key() != version.former_owner_key(),
            "ListByColour" => issuer.has(MoreShards) != version.has(MoreShards),
            _ => false,
        });
        let page = match self.send(&call).await? {
            None => return Ok(Some(listing)),
            Some(Ok(page)) => page,
            Some(Err(reason)) if is_void && reason == "BAD_PAGE_TOKEN" => return Ok(None),
            Some(answer) => return Err(wrong_outcome(&call, "OK", &answer)),
        };
        listing.issuer = Some(version);
        let wrong = |detail: String| Fault::new("a wrong list", format!("{} {detail}", call.method));
        let (items, token) = (list(&page, "items"), page.get("next_page_token"));
        if items.len() > size {
            return Err(wrong(format!("gave {} items", items.len())));
        }
        for shown in items {
            let id = IDS.into_iter().find(|id| shown["id"] == *id).ok_or_else(|| wrong(format!("gave {shown}")))?;
            let is_repeat = listing.meets_moves && id == listing.position;
            if (*id <= *listing.position && !is_repeat) || !listing.matches(&self.model, id) {
                return Err(wrong(format!("gave `{id}` after `{}`", listing.position)).of((listing.tenant, id)));
            }
            self.compare_stored(slot, (listing.tenant, id), shown)?;
            listing.owed.remove(id);
            listing.position = id.into();
        }
        if listing.meets_moves {
            listing.owed.clear();
        }
        if let Some(id) = listing.owed.first().filter(|id| token.is_none() || ***id < *listing.position) {
            return Err(wrong(format!("left out `{id}`")).of((listing.tenant, id)));
        }
        let Some(token) = token else { return Ok(None) };
        listing.request["page_token"] = token.clone();
        Ok(Some(listing))
    }

    /// Lists the notes and the events.
    pub(super) async fn list_names(&mut self, slot: usize, tenant: &'static str) -> Result<(), Fault> {
        let mut calls = vec![Call::new(slot, tenant, "ListEvents", json!({}))];
        calls.extend(
            self.version_at(slot).has(Notes).then(|| Call::new(slot, tenant, "ListNotes", json!({"shelf": tenant}))),
        );
        for call in calls {
            let Some(response) = self.send_ok(&call).await? else { continue };
            let mut names = Vec::from_iter(list(&response, "all").iter().flat_map(|it| it["name"].as_str()));
            names.sort();
            let expected = self.model.names.entry((call.method, tenant)).or_default();
            if !expected.iter().eq(names) {
                return Err(Fault::new("a wrong list", format!("{} should give {expected:?}", call.method)));
            }
        }
        Ok(())
    }

    /// Every item, by every way to it.
    pub(super) async fn read_everything(&mut self) -> Result<(), Fault> {
        for tenant in TENANTS {
            let Some(slot) = self.running_slot() else { break };
            self.get_all(slot, tenant).await?;
            self.list_names(slot, tenant).await?;
            for (method, request) in self.queries(slot, tenant) {
                self.page(slot, Listing::new(&self.model, tenant, method, request), IDS.len() + 1).await?;
            }
        }
        Ok(())
    }
}
