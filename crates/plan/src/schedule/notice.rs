//! What the user of a schedule should know, although the schedule is Ready.

use snapwarden_model::{Class, Policy};

use super::spec::ValidSpec;
use super::suspension::{MAX_CLOCK_LEAD, is_clock_ahead};
use crate::types::View;

pub(super) struct Notice {
    pub reason: &'static str,
    pub message: String,
}

impl Notice {
    /// `classes` are those that the schedule's snapshots get.
    pub fn of<'c>(view: &View, spec: &ValidSpec, mut classes: impl Iterator<Item = &'c Class>) -> Option<Notice> {
        if is_clock_ahead(view) {
            let message = format!(
                "Nothing is deleted, because the operator's clock is over {} minutes ahead of the API server's",
                MAX_CLOCK_LEAD.as_mins()
            );
            return Some(Notice { reason: "ClockAhead", message });
        }
        let message = classes.find_map(|class| retain_warning(spec, class))?;
        Some(Notice { reason: "ClassRetains", message })
    }
}

/// The warning for a schedule that prunes snapshots of `class`, if that would leave them on the storage.
pub fn retain_warning(spec: &ValidSpec, class: &Class) -> Option<String> {
    let prunes = spec.retention.has_rule() || spec.retention.after_claim_gone.is_some();
    (prunes && class.policy == Policy::Retain)
        .then(|| format!("{} has the deletionPolicy Retain, so pruning frees nothing on the storage", class.meta.key))
}
