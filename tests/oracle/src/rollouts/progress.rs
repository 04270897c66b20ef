//! How far a rollout may have come, and so which calls may wait: "What waits" in `docs/schema-changes.md`.
//!
//! Sidecars learn of each other in their own time. So this knows only what is certain, and allows the rest.

use super::pair::Side;

/// How long a call may be `SCHEMA_PENDING`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    Never,
    /// Until the sidecars have polled a few times.
    Briefly,
    /// Until the operator does something.
    Indefinitely,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Process {
    Absent,
    Running,
    Paused,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lease {
    None,
    Held,
    /// The sidecar has run since its eviction, and may have taken another. Or it has ended, and may have left one.
    Unknown,
}

/// An address at which sidecars run.
#[derive(Debug, Clone, Copy)]
pub struct Slot {
    pub side: Side,
    pub process: Process,
    pub lease: Lease,
    /// Its requests to the control table fail.
    pub is_cut_off: bool,
    /// It has been paused, and has served nothing since.
    pub is_stalled: bool,
    /// It was evicted while it was paused, and has been cut off since it woke.
    pub must_refuse: bool,
}

impl Slot {
    pub const EMPTY: Self = Self {
        side: Side::Old,
        process: Process::Absent,
        lease: Lease::None,
        is_cut_off: false,
        is_stalled: false,
        must_refuse: false,
    };

    pub fn started(side: Side) -> Self {
        Self { side, process: Process::Running, lease: Lease::Held, ..Self::EMPTY }
    }

    pub fn is_healthy(&self) -> bool {
        self.process == Process::Running && self.lease == Lease::Held && !self.is_cut_off
    }
}

pub const SLOTS: usize = 3;

#[derive(Debug, Clone)]
pub struct Progress {
    pub slots: [Slot; SLOTS],
    /// At some moment the new schema ran, and no old sidecar was sure to hold it back.
    pub may_have_advanced: bool,
    /// After such a moment, the old schema ran again.
    pub has_rolled_back: bool,
    /// A backfill has succeeded, and the old schema has not run since it began.
    pub is_built: bool,
    /// It is built, and `status` has said that every sidecar knows.
    pub is_complete: bool,
}

impl Progress {
    pub fn new(slots: [Slot; SLOTS]) -> Self {
        Self { slots, may_have_advanced: false, has_rolled_back: false, is_built: false, is_complete: false }
    }

    pub fn is_live(&self, side: Side) -> bool {
        self.slots.iter().any(|slot| slot.side == side && slot.lease == Lease::Held)
    }

    pub fn old_is_live(&self) -> bool {
        self.is_live(Side::Old)
    }

    fn old_may_be_live(&self) -> bool {
        self.slots.iter().any(|slot| slot.side == Side::Old && slot.lease != Lease::None)
    }

    /// Call it after each change to a slot.
    pub fn note(&mut self, backfill_runs: bool) {
        let new_runs = self.slots.iter().any(|slot| slot.side == Side::New && slot.process != Process::Absent);
        self.may_have_advanced |= !self.old_is_live() && (new_runs || backfill_runs);
    }

    /// The old schema takes a lease, or tries to.
    pub fn old_returns(&mut self) {
        self.has_rolled_back |= self.may_have_advanced;
        (self.is_built, self.is_complete) = (false, false);
    }

    /// For a state that every lease must acknowledge.
    fn for_acknowledgements(&self) -> Wait {
        let all_answer = self.slots.iter().all(|slot| slot.lease == Lease::None || slot.is_healthy());
        match (self.is_complete, all_answer) {
            (true, _) => Wait::Never,
            (false, true) => Wait::Briefly,
            (false, false) => Wait::Indefinitely,
        }
    }

    /// For a write that the old schema would misread.
    pub fn for_old_to_go(&self) -> Wait {
        if self.old_may_be_live() { Wait::Indefinitely } else { self.for_acknowledgements() }
    }

    /// For a query of a new index.
    pub fn for_backfill(&self) -> Wait {
        if self.is_built { self.for_acknowledgements() } else { Wait::Indefinitely }
    }

    /// For the old schema's write of an item, where the new one keeps up something that it does not.
    pub fn for_rollback(&self) -> Wait {
        if self.has_rolled_back { self.for_acknowledgements() } else { Wait::Never }
    }

    /// For any call to this sidecar.
    pub fn for_sidecar(&self, slot: usize) -> Wait {
        let slot = self.slots[slot];
        let may_be_refused = slot.side == Side::Old && slot.lease == Lease::Unknown;
        if may_be_refused || (slot.is_stalled && slot.is_cut_off) {
            Wait::Indefinitely
        } else if slot.is_stalled {
            Wait::Briefly
        } else {
            Wait::Never
        }
    }
}
