//! Items move just before each of a call's requests in turn, and the call is answered as if they had stood still.

use leadkey_store::{Change, Item, ItemKey, Store, Write};
use leadkey_tests::{Fault, Gate, Reply};

use super::*;

/// So plain that the test can move items itself, and back again.
const PREFIXED: Move = Move {
    from: r#"partition: "U#{$shard}" sort: "USER#{id}" shards: { count: 2 by: "id" }"#,
    to: r#"partition: "T#{$tenant}#U#{$shard}" sort: "USER#{id}" shards: { count: 2 by: "id" }"#,
};

struct Race {
    sidecar: Sidecar,
    ann: Caller,
    users: Vec<Value>,
    /// As they are stored under the former key.
    items: Vec<Item>,
}

impl Race {
    async fn of(count: usize) -> Self {
        let versions = PREFIXED.plain();
        let mut sidecar = setup(Backend::Proxied, &versions.old).start().await;
        let (ann, mut users) = (sidecar.user("acme", "ann"), Vec::new());
        for number in 0..count {
            users.push(create(&ann, json!({"id": format!("{number:02}"), "visits": u8::from(number % 6 == 5)})).await);
        }
        change(&mut sidecar, &versions.moving).await;
        let items = serde_json::from_value(json!(sidecar.items("app").await)).unwrap();
        Self { sidecar, ann, users, items }
    }

    /// Stores the items as they were created, under one key only.
    async fn place(&self, is_moved: bool) {
        let store = self.sidecar.dynamodb();
        for former in &self.items {
            let mut present = former.clone();
            present.insert("PK", format!("T#acme#{}", former.get("PK").unwrap().as_text().unwrap()).as_str().into());
            let (kept, removed) = if is_moved { (&present, former) } else { (former, &present) };
            for (item, change) in [(kept, Change::Put(kept.clone())), (removed, Change::Delete)] {
                let key = item.clone().into_iter().filter(|(name, _)| name == "PK" || name == "SK").collect();
                let write = Write { target: ItemKey { table: "app".into(), key }, change, condition: None };
                store.write(write.into()).await.unwrap();
            }
        }
    }

    /// Makes the call once for each request that it sends.
    async fn each_way(&mut self, method: &str, request: Value, check: impl AsyncFn(&mut Self, Reply)) {
        for before in 0.. {
            self.place(false).await;
            let (gate, mut sent) = (Gate::closed(), 0);
            let fault = Fault::HoldRequest(gate.clone());
            self.sidecar.proxy().decide(move |request| {
                sent += usize::from(request.is("any"));
                (request.is("any") && sent == before + 1).then(|| fault.clone())
            });
            let ann = self.ann.clone();
            let mut call = std::pin::pin!(ann.call(method, request.clone()));
            tokio::select! {
                _ = &mut call => {
                    assert!(before > 0);
                    return self.sidecar.proxy().heal();
                }
                () = gate.reached() => self.place(true).await,
            }
            let (reply, ()) = tokio::join!(call, gate.open());
            self.sidecar.proxy().heal();
            check(self, reply).await;
        }
    }
}

#[tokio::test]
async fn a_query_neither_misses_nor_repeats_an_item() {
    let mut race = Race::of(18).await;
    race.each_way("List", json!({}), async |race, reply| assert_eq!(reply.ok()["users"], json!(race.users))).await;
    // Few items pass the filter, so each shard is read several times.
    race.each_way("ListVisited", json!({"page_size": 3}), async |_, reply| {
        assert_eq!(ids(reply.ok()["users"].as_array().unwrap()), ["05", "11", "17"]);
    })
    .await;
    assert!(race.sidecar.proxy().requests("Query").iter().all(|query| !query.is_eventually_consistent()));
}

#[tokio::test]
async fn a_get_or_write_finds_its_item_and_leaves_one() {
    let mut race = Race::of(1).await;
    race.each_way("Get", id("00"), async |race, reply| assert_eq!(reply.ok(), race.users[0])).await;
    assert!(race.sidecar.proxy().requests("GetItem").iter().all(|get| !get.is_eventually_consistent()));
    for (method, request) in [("Visit", id("00")), ("Put", json!({"user": {"id": "00", "visits": 1}}))] {
        race.each_way(method, request, async |race, reply| {
            assert_eq!((&reply.ok()["visits"], &reply.ok()["create_time"]), (&json!(1), &race.users[0]["create_time"]));
            assert_eq!(race.ann.call("Get", id("00")).await.ok(), reply.ok());
            assert_eq!(race.sidecar.items("app").await.len(), 1);
        })
        .await;
    }
    race.each_way("Create", json!({"user": {"id": "00"}}), async |_, reply| drop(reply.refused("ALREADY_EXISTS")))
        .await;
    race.each_way("Delete", id("00"), async |race, reply| {
        reply.ok();
        assert!(race.sidecar.items("app").await.is_empty());
    })
    .await;
}

/// DynamoDB can show one half of a transaction to plain reads before the other.
#[tokio::test]
async fn an_item_is_not_found_only_where_one_transaction_finds_it_under_neither_key() {
    let race = Race::of(1).await;
    for method in ["Get", "Visit"] {
        race.place(true).await;
        race.ann.call("Delete", id("00")).await.ok();
        let gate = Gate::closed();
        race.sidecar.proxy().next(1, "TransactGetItems", Fault::HoldRequest(gate.clone()));
        let (reply, ()) = tokio::join!(race.ann.call(method, id("00")), async {
            gate.reached().await;
            race.place(true).await;
            gate.open().await;
        });
        assert_eq!(reply.ok()["id"], "00");
    }
}
