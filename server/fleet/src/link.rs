//! The connection to the server: what goes over it, and what happens when it breaks.

use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use leadkey_budget::Budgets;
use leadkey_cache::{Cache, Invalidation};
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection as Server;
use redis::{AsyncConnectionConfig, Client, Msg};
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::message::{Body, Message, Sidecar};
use crate::shares::Shares;
use crate::{Settings, spend};

const TICK: Duration = Duration::from_millis(100);
/// Between beats that have nothing to report.
const IDLE_BEAT: Duration = Duration::from_secs(1);
/// A sidecar hears its own beats, so this much silence means that the link is down.
const SILENCE: Duration = Duration::from_secs(3);
const SPEND_INTERVAL: Duration = Duration::from_millis(250);
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
/// Long enough for every other sidecar to answer a hello at its next tick.
const INTRODUCTIONS: Duration = Duration::from_millis(250);
const INVALIDATIONS_AT_ONCE: usize = 4096;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub struct Link {
    client: Client,
    name: String,
    id: Sidecar,
    budgets: Arc<Budgets>,
    cache: Arc<Cache>,
    shares: Mutex<Shares>,
    owes_beat: AtomicBool,
    /// So that an outage is logged once.
    reported_down: AtomicBool,
    pub introduced: CancellationToken,
    pub leaving: CancellationToken,
}

/// This sidecar's invalidations. They outlast a connection, since the others' links may have stayed up.
struct Outbox {
    waiting: Receiver<Invalidation>,
    /// Taken from `waiting`, and not yet acknowledged by the server.
    batch: Vec<Invalidation>,
    overflowed: bool,
}

impl Link {
    pub fn new(client: Client, settings: &Settings, budgets: Arc<Budgets>, cache: Arc<Cache>) -> Self {
        budgets.start_sharing();
        budgets.set_replicas(settings.expected_replicas.map_or(1, |count| count.get().into()));
        Self {
            client,
            name: settings.name.clone(),
            id: fastrand::u64(..),
            budgets,
            cache,
            shares: Mutex::default(),
            owes_beat: false.into(),
            reported_down: false.into(),
            introduced: CancellationToken::new(),
            leaving: CancellationToken::new(),
        }
    }

    pub async fn run(self) {
        let mut outbox = Outbox { waiting: self.cache.subscribe(), batch: Vec::new(), overflowed: false };
        while let Err(error) = self.stay_connected(&mut outbox).await {
            metrics::gauge!("leadkey_fleet_link_up").set(0);
            if !self.reported_down.swap(true, Ordering::Relaxed) {
                tracing::warn!(%error, "the fleet link is down; this sidecar keeps its last share of each budget");
            }
            self.introduced.cancel();
            // Draining these lets idle accounts be forgotten. All spend is reported on reconnecting.
            self.budgets.take_demand(RECONNECT_PAUSE);
            self.budgets.take_spend(false);
            if self.leaving.run_until_cancelled(sleep(RECONNECT_PAUSE.mul_f64(0.5 + fastrand::f64()))).await.is_none() {
                return;
            }
        }
    }

    /// `Ok` once this sidecar has left.
    async fn stay_connected(&self, outbox: &mut Outbox) -> Outcome<()> {
        let connect = async {
            let mut subscription = self.client.get_async_pubsub().await?;
            subscription.subscribe(&self.name).await?;
            let patient = AsyncConnectionConfig::new().set_response_timeout(Some(SILENCE));
            let server = self.client.get_multiplexed_async_connection_with_config(&patient).await?;
            redis::RedisResult::Ok((subscription.into_on_message(), server))
        };
        let (messages, mut server) = timeout(SILENCE, connect).await.map_err(|_| "connecting timed out")??;
        self.check_primary(&mut server).await?;
        self.say(Body::Hello, &mut server).await?;
        // Other sidecars' writes were missed while the link was down.
        self.cache.clear();
        self.shares.lock().renew_leases(Instant::now());
        self.reported_down.store(false, Ordering::Relaxed);
        metrics::gauge!("leadkey_fleet_link_up").set(1);
        tracing::info!(fleet = self.name, "the fleet link is up");

        tokio::select! {
            Err(error) = self.listen(messages) => return Err(error),
            Err(error) = self.beat(server.clone()) => return Err(error),
            Err(error) = self.stay_on_primary(server.clone()) => return Err(error),
            Err(error) = self.share_spend(server.clone()) => return Err(error),
            forwarded = self.forward(outbox, server.clone()) => forwarded?,
        }
        spend::share(&self.budgets, false, &self.name, &mut server).await?;
        self.say(Body::Leave, &mut server).await
    }

    async fn say(&self, says: Body, server: &mut Server) -> Outcome<()> {
        let message = serde_json::to_vec(&Message { from: self.id, says })?;
        Ok(redis::cmd("PUBLISH").arg(&self.name).arg(message).exec_async(server).await?)
    }

    /// What is published on a replica reaches only its own subscribers, and only a write shows that it is one.
    async fn check_primary(&self, server: &mut Server) -> Outcome<()> {
        Ok(redis::cmd("DEL").arg(format!("{}:primary", self.name)).exec_async(server).await?)
    }

    /// A failover can make the server a replica and leave its connections open.
    async fn stay_on_primary(&self, mut server: Server) -> Outcome<Infallible> {
        loop {
            sleep(IDLE_BEAT).await;
            self.check_primary(&mut server).await?;
        }
    }

    async fn listen(&self, mut messages: impl Stream<Item = Msg> + Unpin) -> Outcome<Infallible> {
        loop {
            let heard = timeout(SILENCE, messages.next()).await.map_err(|_| "the server has gone silent")?;
            let heard = heard.ok_or("the server closed the connection")?;
            let Ok(Message { from, says }) = serde_json::from_slice(heard.get_payload_bytes()) else { continue };
            match says {
                _ if from == self.id => {}
                Body::Hello => self.owes_beat.store(true, Ordering::Relaxed),
                Body::Beat(reports) => self.shares.lock().hear(from, reports, Instant::now()),
                Body::InvalidateAll => self.cache.clear(),
                Body::Leave => self.shares.lock().forget(from),
                Body::Invalidate(scopes) => {
                    let scopes = scopes.into_iter().map(|(tag, hold_ms)| Invalidation { tag, hold_ms });
                    self.cache.apply_remote(&scopes.collect::<Vec<_>>());
                }
            }
        }
    }

    async fn beat(&self, mut server: Server) -> Outcome<Infallible> {
        let mut last_tick = Instant::now();
        let mut next_idle_beat = last_tick;
        let reports = self.shares.lock().reports();
        self.say(Body::Beat(reports), &mut server).await?;
        sleep(INTRODUCTIONS).await;
        loop {
            let now = Instant::now();
            let demand = self.budgets.take_demand(now - std::mem::replace(&mut last_tick, now));
            let (changes, replicas, reports) = {
                let mut shares = self.shares.lock();
                (shares.tick(demand, now), shares.replicas(), shares.reports())
            };
            self.budgets.set_replicas(replicas);
            changes.iter().for_each(|(account, share)| self.budgets.set_share(account, *share));
            metrics::gauge!("leadkey_fleet_replicas").set(replicas as f64);
            self.introduced.cancel();
            if self.owes_beat.swap(false, Ordering::Relaxed) || !changes.is_empty() || now >= next_idle_beat {
                next_idle_beat = now + IDLE_BEAT;
                self.say(Body::Beat(reports), &mut server).await?;
            }
            sleep(TICK).await;
        }
    }

    async fn share_spend(&self, mut server: Server) -> Outcome<Infallible> {
        spend::share(&self.budgets, true, &self.name, &mut server).await?;
        loop {
            sleep(SPEND_INTERVAL).await;
            spend::share(&self.budgets, false, &self.name, &mut server).await?;
        }
    }

    /// Publishes this sidecar's invalidations, and returns when it is leaving and none is left.
    async fn forward(&self, outbox: &mut Outbox, mut server: Server) -> Outcome<()> {
        loop {
            if outbox.batch.is_empty() {
                tokio::select! {
                    biased;
                    1.. = outbox.waiting.recv_many(&mut outbox.batch, INVALIDATIONS_AT_ONCE) => {}
                    () = self.leaving.cancelled() => return Ok(()),
                }
            }
            let scopes = outbox.batch.iter().map(|it| (it.tag, it.hold_ms)).collect();
            self.say(Body::Invalidate(scopes), &mut server).await?;
            outbox.overflowed |= self.cache.take_overflowed();
            if outbox.overflowed {
                self.say(Body::InvalidateAll, &mut server).await?;
            }
            outbox.batch.clear();
            outbox.overflowed = false;
            // Every sidecar reads every message, so under load a short pause buys much larger batches.
            sleep(Duration::from_millis(2)).await;
        }
    }
}
