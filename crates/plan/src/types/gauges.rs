//! What a plan has found out that only the metrics show.

use snapwarden_model::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ScheduleGauges {
    pub is_ready: bool,
    /// The time of the newest ready snapshot of the stalest PVC. `None` if that has none.
    pub last_success: Option<Time>,
    pub next_run: Option<Time>,
    /// The ready snapshots that carry the schedule's label, and the sum of their `restoreSize`.
    pub snapshots: i64,
    pub bytes: i64,
    pub behind: i64,
    pub skipped: i64,
}
