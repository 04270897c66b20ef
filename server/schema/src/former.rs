//! The earlier form of a key or a field, while stored items move to the present one.

/// What `formerly` declares, and how far the move has come.
#[derive(Debug, Clone)]
pub struct Former<T> {
    pub form: T,
    pub phase: Phase,
}

/// Sidecars in neighbouring phases can serve side by side. A schema is compiled in `Moving`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    /// A live sidecar knows only the earlier form, so that one is written. Both are read.
    Waiting,
    /// The present form is written, and both are read.
    #[default]
    Moving,
    /// No item has the earlier form. Only a watch can still meet it, among past changes.
    Done,
}
