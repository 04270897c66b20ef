//! A sidecar's part in rollouts: it holds leases, and serves the stage that the control table allows.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use leadkey_control::{Error, Holder, Hosting, Member, Stage};
use leadkey_gateway::tenure::{ERASING, Erasures, Pulse, Tenure};
use leadkey_gateway::{Calls, Gateway, Parts};
use leadkey_grpc::Server;
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::control::Deployed;
use crate::telemetry::logs::LIFECYCLE;

/// No call lasts longer. A stream that its caller does not read can keep its gateway for ever, and writes nothing.
const LONGEST_CALL: Duration = Duration::from_secs(61);
/// A reload waits for a step to end, so one that hangs is given up.
const LONGEST_STEP: Duration = Duration::from_secs(20);
/// How long a start or reload waits to show its final stage at once, and a stop to release its leases.
const BRIEFLY: Duration = Duration::from_secs(2);
const RETRY_OF_A_REFUSAL: Duration = Duration::from_secs(10);

pub struct Rollout {
    server: Arc<Server>,
    pulse: Arc<Pulse>,
    holder: Holder,
    /// Under `leadkey dev`, no break stops a save.
    force: bool,
    state: Mutex<State>,
    wake: Notify,
}

struct State {
    deployed: Deployed,
    member: Member,
    is_evicted: bool,
    /// With the schema as it was compiled.
    parts: Parts,
    stage: Stage,
    /// Of the gateways that were replaced, each with when it is given up on.
    draining: Vec<(Calls, Instant)>,
    /// Of earlier loads. They leave once those calls have ended.
    retired: Vec<Member>,
}

/// The leases for a reload. `None` where the schema is the one that serves.
pub struct Admitted(Option<(Deployed, Member)>);

/// It is stopped until the first leases are taken. Nobody else can serve an engine, so no stall matters there.
pub fn pulse(deployed: &Deployed) -> Arc<Pulse> {
    let is_shared = deployed.control.hosting == Hosting::DynamoDb;
    Arc::new(Pulse::new(if is_shared {
        deployed.control.longest_stall()
    } else {
        Duration::from_hours(24 * 365 * 100)
    }))
}

/// The admin port stays bound until the process ends, so the next to bind it knows that its last holder is dead.
pub fn holder(grpc: impl ToString, admin: std::net::SocketAddr) -> Holder {
    let read = |path| Some(std::fs::read_to_string(path).ok()?.trim().to_owned());
    let host = read("/proc/sys/kernel/hostname").unwrap_or_else(|| "sidecar".into());
    let network = std::fs::read_link("/proc/self/ns/net").ok().zip(read("/proc/sys/kernel/random/boot_id"));
    Holder {
        place: network.map(|(namespace, boot)| format!("{boot} {} {host} {admin}", namespace.display())),
        name: format!("{host}-{:06x}", fastrand::u32(..1 << 24)),
        address: grpc.to_string(),
    }
}

/// Tries for as long as the control table cannot be reached, since no sidecar may serve without a lease.
pub async fn patiently<T>(mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let mut pause = Duration::from_millis(250);
    loop {
        match attempt().await {
            Err(error) if matches!(error.downcast_ref(), Some(Error::Unreachable(_))) => {
                tracing::warn!(target: LIFECYCLE, error = format!("{error:#}"), "waiting for the control table");
            }
            outcome => return outcome,
        }
        sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
        pause = Duration::from_secs(5).min(2 * pause);
    }
}

impl Rollout {
    /// `server` has a gateway of the schema as it was compiled, and with `pulse`.
    pub async fn join(
        server: Arc<Server>,
        pulse: Arc<Pulse>,
        deployed: Deployed,
        holder: Holder,
        force: bool,
    ) -> Result<(Arc<Self>, AbortOnDropHandle<Infallible>)> {
        let member = patiently(async || Ok(join(&deployed, &holder, force).await?)).await?;
        let (parts, stage) = (server.gateway().parts().clone(), Stage::default());
        let mut state =
            State { deployed, member, is_evicted: false, parts, stage, draining: Vec::new(), retired: Vec::new() };
        state.take_stage(&server, false);
        pulse.resume();
        let rollout = Arc::new(Self { server, pulse, holder, force, state: state.into(), wake: Notify::new() });
        let running = AbortOnDropHandle::new(tokio::spawn(rollout.clone().run()));
        rollout.catch_up().await;
        Ok((rollout, running))
    }

    pub async fn deployed(&self) -> Deployed {
        self.state.lock().await.deployed.clone()
    }

    /// A reload that keeps the schema needs no control table, so a key can be rotated during its outage.
    pub async fn admit(&self, id: &str, open: impl Future<Output = Result<Deployed>>) -> Result<Admitted> {
        if self.state.lock().await.deployed.layout.id == id {
            return Ok(Admitted(None));
        }
        let deployed = open.await?;
        // An earlier load of this schema has the same leases, and would release them under the new member.
        let earlier = Vec::from_iter(self.state.lock().await.retired.extract_if(.., |it| it.layout().id == id));
        match join(&deployed, &self.holder, self.force).await {
            Ok(member) => Ok(Admitted(Some((deployed, member)))),
            Err(error) => {
                self.state.lock().await.retired.extend(earlier);
                Err(error.into())
            }
        }
    }

    /// For a reload that fails after all.
    pub async fn withdraw(&self, Admitted(admitted): Admitted) {
        self.state.lock().await.retired.extend(admitted.map(|(_, member)| member));
        self.catch_up().await;
    }

    pub async fn install(&self, parts: Parts, Admitted(admitted): Admitted) {
        let mut state = self.state.lock().await;
        state.parts = Parts { tenure: Tenure { pulse: Some(self.pulse.clone()), erasures: Vec::new() }, ..parts };
        if let Some((deployed, member)) = admitted {
            state.member.tables().for_each(|table| pending_gauge(&table.name).set(0));
            let earlier = std::mem::replace(&mut state.member, member);
            state.retired.push(earlier);
            (state.deployed, state.is_evicted) = (deployed, false);
        }
        state.take_stage(&self.server, true);
        drop(state);
        self.catch_up().await;
    }

    /// Takes at once the steps that polling would take over the next seconds. What fails is left to that.
    pub async fn catch_up(&self) {
        let steps = async {
            loop {
                self.drained().await;
                if self.step(true).await.is_err() || self.state.lock().await.draining.is_empty() {
                    return;
                }
            }
        };
        let _ = timeout(BRIEFLY, steps).await;
        self.wake.notify_one();
    }

    /// Only once the last call has ended, and the task that [`Self::join`] gave has been dropped.
    pub async fn leave(&self) {
        let leave = async {
            let state = self.state.lock().await;
            for member in state.retired.iter().chain([&state.member]) {
                member.leave().await?;
            }
            Ok(())
        };
        if let Err(error) = timeout(BRIEFLY, leave).await.unwrap_or_else(|_| Err(timed_out())) {
            let name = &self.holder.name;
            tracing::warn!(target: LIFECYCLE, "the lease may still be held; `leadkey status --evict {name}` ends it: {error}");
        }
    }

    async fn run(self: Arc<Self>) -> Infallible {
        let failing = metrics::gauge!("leadkey_control_failing");
        failing.set(0);
        let longest_stall = self.state.lock().await.deployed.control.longest_stall();
        let beat = async {
            loop {
                sleep(longest_stall / 8).await;
                let was_trusted = self.pulse.beat();
                if !was_trusted && self.state.try_lock().is_ok_and(|state| !state.is_evicted) {
                    self.wake.notify_one();
                }
            }
        };
        let poll = async {
            let mut last_error = None;
            loop {
                self.idle().await;
                let error = timeout(LONGEST_STEP, self.step(false)).await.unwrap_or_else(|_| Err(timed_out())).err();
                let error = error.map(|error| error.to_string());
                failing.set(u8::from(error.is_some()));
                match (&last_error, &error) {
                    (None, Some(error)) => tracing::warn!(target: LIFECYCLE, error, "the control table is failing"),
                    (Some(_), None) => tracing::info!(target: LIFECYCLE, "the control table is back"),
                    _ => {}
                }
                last_error = error;
            }
        };
        tokio::select! {
            never = beat => never,
            never = poll => never,
        }
    }

    async fn idle(&self) {
        let state = self.state.lock().await;
        let pause =
            if state.is_evicted { RETRY_OF_A_REFUSAL.min(5 * state.member.pause()) } else { state.member.pause() };
        let is_draining = !state.draining.is_empty();
        drop(state);
        tokio::select! {
            () = sleep(pause) => {}
            () = self.wake.notified() => {}
            () = self.drained(), if is_draining => {}
        }
    }

    async fn drained(&self) {
        while self.state.lock().await.is_draining() {
            sleep(Duration::from_millis(5)).await;
        }
    }

    async fn step(&self, surely: bool) -> leadkey_control::Result<()> {
        let mut state = self.state.lock().await;
        if !state.is_evicted {
            match state.advance(&self.server, &self.pulse, surely).await {
                Err(Error::Evicted) => {}
                advanced => return advanced,
            }
            self.pulse.stop();
            state.is_evicted = true;
            tracing::warn!(target: LIFECYCLE, "the sidecar was evicted, and serves nothing until it has a lease again");
        }
        state.member = join(&state.deployed, &self.holder, self.force).await?;
        state.is_evicted = false;
        state.advance(&self.server, &self.pulse, true).await
    }
}

impl State {
    async fn advance(&mut self, server: &Server, pulse: &Pulse, surely: bool) -> leadkey_control::Result<()> {
        let began = Instant::now();
        let is_stalled = !pulse.is_trusted(began);
        self.member.refresh(surely || is_stalled).await?;
        self.take_stage(server, false);
        if is_stalled && began.elapsed() < self.deployed.control.longest_stall() {
            pulse.resume();
        }
        loop {
            let has_caught_up = !self.is_draining();
            if has_caught_up && let Some(earlier) = self.retired.last() {
                earlier.leave().await?;
                self.retired.pop();
                self.member.refresh(true).await?;
            } else if !self.member.renew(has_caught_up).await? {
                return Ok(());
            }
            self.take_stage(server, false);
        }
    }

    fn is_draining(&mut self) -> bool {
        self.draining.retain(|(calls, given_up)| !calls.have_ended() && Instant::now() < *given_up);
        !self.draining.is_empty()
    }

    fn take_stage(&mut self, server: &Server, has_new_parts: bool) {
        let (stage, pending) = self.member.stage();
        pending.iter().for_each(|(table, count)| pending_gauge(&table.name).set(*count as f64));
        if stage == self.stage && !has_new_parts {
            return;
        }
        let mut parts = Parts { schema: self.member.schema(&stage), ..self.parts.clone() };
        let erasures = |table| {
            let erased = stage.erasures.get(&table).into_iter().flatten();
            Erasures::from_iter(erased.map(|(tenant, ended)| (tenant.clone(), ended.unwrap_or(ERASING))))
        };
        parts.tenure.erasures = (0..parts.schema.tables.len()).map(erasures).collect();
        if stage.erasures != self.stage.erasures {
            parts.cache.clear();
        }
        if stage != self.stage {
            let pending: usize = pending.iter().map(|(_, count)| count).sum();
            tracing::info!(target: LIFECYCLE, pending, "the stage has changed");
        }
        self.draining.push((server.replace_gateway(Gateway::new(parts)).calls(), Instant::now() + LONGEST_CALL));
        self.stage = stage;
    }
}

async fn join(deployed: &Deployed, holder: &Holder, force: bool) -> leadkey_control::Result<Member> {
    let Deployed { control, layout, tables } = deployed;
    Member::join(control.clone(), layout.clone(), tables, holder.clone(), force).await
}

fn pending_gauge(table: &str) -> metrics::Gauge {
    metrics::gauge!("leadkey_schema_pending", "table" => table.to_owned())
}

fn timed_out() -> Error {
    Error::Unreachable("it did not answer in time".into())
}
