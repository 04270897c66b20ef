//! Schemas that must be refused until they are accepted: "What does not start" in `docs/schema-changes.md`.

use super::Run;
use super::pair::{Break, Side};
use super::progress::SLOTS;
use super::report::Fault;
use super::version::Feature::OwnersOnNewIndex;

/// An address beside those of the rollout.
const SPARE_SLOT: usize = SLOTS;

impl Run<'_> {
    /// Offers a break to a start, a reload or `backfill`. The calls that follow show that nothing came of it.
    pub(super) async fn try_a_break(&mut self) -> Result<(), Fault> {
        let mut breaks = self.pair.breaks();
        if let Some(pair) = self.pair.clean_up()
            && self.progress.is_live(Side::New)
            && !self.has_backfilled
        {
            // This one is a break only for a while, so it gets more turns.
            breaks.truncate(self.rng.usize(..4));
            breaks.push(Break { version: pair.new, kind: "orphans-items" });
        }
        let chosen = self.rng.choice(breaks).expect("every pair has breaks");
        self.expect_refusal(&chosen).await
    }

    async fn expect_refusal(&mut self, Break { version, kind }: &Break) -> Result<(), Fault> {
        let (schema, slot) = (version.text(), self.rng.usize(..SLOTS));
        let difference = Vec::from_iter(version.features.symmetric_difference(&self.pair.new.features));
        let what = format!("{kind} {difference:?}, with `formerly` for {:?},", version.formerly);
        if version.has(OwnersOnNewIndex) {
            self.apply_tables(version).await?;
        }
        let outcome = match self.rng.u8(..3) {
            0 if self.progress.slots[slot].is_healthy() => {
                self.record(format!("{what} is offered to a reload of {slot}"));
                self.fleet.reload(self.sidecars[slot].as_mut().expect("the sidecar runs"), &schema).await
            }
            1 => {
                self.record(format!("{what} is offered to a backfill"));
                let output = self.fleet.run(&schema, &["backfill", "--wait", "1s"]).await;
                if output.code == Some(0) { Ok(()) } else { Err(output.stderr) }
            }
            _ => {
                self.record(format!("{what} is offered to a start"));
                self.fleet.start(SPARE_SLOT, &schema).await.map(drop)
            }
        };
        match outcome {
            Ok(()) => Err(Fault::new("a break was not refused", what)),
            Err(error) if error.contains(&format!("{kind}:Item")) => Ok(()),
            Err(error) => Err(Fault::new("a break was not named", format!("{what}: {error}"))),
        }
    }

    /// Accepts one break by the names that `status` gives. That schema then starts, and another is still refused.
    pub(super) async fn accept_a_break(&mut self) -> Result<(), Fault> {
        let mut breaks = self.pair.breaks();
        self.rng.shuffle(&mut breaks);
        let (chosen, schema) = (&breaks[0], breaks[0].version.text());
        self.expect_refusal(chosen).await?;
        let status = self.fleet.status(&schema).await;
        let names =
            Vec::from_iter(status["breaks"].as_array().into_iter().flatten().flat_map(|it| it["name"].as_str()));
        if !names.contains(&format!("{}:Item", chosen.kind).as_str()) {
            return Err(Fault::new("a break was not named", format!("{}: {status}", chosen.kind)));
        }
        for name in &names {
            self.record(format!("{name} is accepted"));
            let output = self.fleet.run(&schema, &["status", "--accept", name]).await;
            // It fails for as long as any break is left.
            if output.code != Some(0) && Some(name) == names.last() {
                return Err(Fault::new("a command failed", output.stderr));
            }
        }
        self.expect_refusal(&breaks[1]).await?;
        let started = self.fleet.start(SPARE_SLOT, &schema).await;
        started.map(drop).map_err(|error| Fault::new("an accepted break was refused", error))
    }
}
