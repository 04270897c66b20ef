//! What one tenant's calls of each method have cost. Estimates are learnt per tenant, as item sizes differ by tenant.

use super::{READ, Units, WRITE};

#[derive(Default)]
pub(super) struct History(Vec<MethodUse>);

#[derive(Default)]
pub(super) struct MethodUse {
    pub method: u32,
    /// Absent until a call has settled.
    pub estimate: Option<[f32; 2]>,
    pub calls: u64,
    /// In shadow mode, the calls that would have been.
    pub refused: u64,
    pub units: Units,
}

impl History {
    pub fn of(&mut self, method: u32) -> &mut MethodUse {
        let at = self.0.binary_search_by_key(&method, |used| used.method).unwrap_or_else(|at| {
            self.0.reserve_exact(1);
            self.0.insert(at, MethodUse { method, ..MethodUse::default() });
            at
        });
        &mut self.0[at]
    }

    pub fn iter(&self) -> impl Iterator<Item = &MethodUse> {
        self.0.iter()
    }
}

impl MethodUse {
    /// Quick to rise and slow to fall: too high an estimate delays calls, and too low a one overspends.
    pub fn learn(&mut self, cost: Units) {
        let mut cost = cost.map(|units| units as f32);
        let mut old = self.estimate.unwrap_or(cost);
        // A write call that only read must not lower the estimate for writes.
        if cost[WRITE] == 0.0 {
            cost[WRITE] = old[WRITE];
        } else if old[WRITE] == 0.0 {
            old[WRITE] = cost[WRITE];
        }
        self.estimate = Some([READ, WRITE].map(|side| {
            let new = old[side] + (cost[side] - old[side]) * if cost[side] > old[side] { 0.5 } else { 0.125 };
            if new < 0.01 { 0.0 } else { new }
        }));
    }
}
