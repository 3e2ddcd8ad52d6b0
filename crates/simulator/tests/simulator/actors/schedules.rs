//! What users do with a schedule.

use std::time::Duration;

use serde_json::{Value, json};
use snapwarden_model::{Key, Kind, Scope, keys};
use snapwarden_plan::Action;

use crate::check::CheckResult;
use crate::model::layout::NAMESPACE;
use crate::script::Setup;
use crate::world::World;

/// The cluster has time to settle between two runs, and a rollback does not time out.
pub const PERIOD: Duration = Duration::from_secs(5 * 60);
pub const AFTER_CLAIM_GONE: Duration = Duration::from_secs(3600);

pub fn schedule_key() -> Key {
    Key { kind: Kind::Schedule(Scope::Namespaced), namespace: NAMESPACE.into(), name: "often".into() }
}

impl World<'_> {
    pub(super) fn schedule(&mut self, bits: u8) -> CheckResult {
        let mut retention = match bits >> 1 & 3 {
            0 | 1 => json!({"last": 1}),
            2 => json!({"last": 2}),
            _ => json!({"hourly": 1}),
        };
        if bits & 8 != 0 {
            retention["afterClaimGone"] = format!("{}s", AFTER_CLAIM_GONE.as_secs()).into();
        }
        let spec = json!({
            "schedule": format!("@every {}s", PERIOD.as_secs()),
            "selector": {"matchLabels": {"app": "db"}},
            "mode": if bits & 1 != 0 && self.case.has(Setup::Groups) { "Group" } else { "Each" },
            "retention": retention,
        });
        let Some(existing) = self.api.get(&schedule_key()) else {
            return self.create(&schedule_key(), json!({"spec": spec}));
        };
        let mut changed = existing.value.clone();
        changed["spec"] = spec;
        self.write(&schedule_key(), Action::Replace, changed)
    }

    pub(super) fn toggle_suspend(&mut self) -> CheckResult {
        self.suspend(self.api.get(&schedule_key()).is_some_and(|it| *it.spec("suspend") != true))
    }

    pub fn suspend(&mut self, suspend: bool) -> CheckResult {
        self.write(&schedule_key(), Action::Patch, json!({"spec": {"suspend": suspend}}))
    }

    pub(super) fn ask_for_run(&mut self) -> CheckResult {
        let request = self.history.fresh().to_string();
        self.annotate(&schedule_key(), json!({keys::RUN: request}))
    }

    pub(super) fn toggle_pin(&mut self, number: u8) -> CheckResult {
        let Some(snapshot) = self.a_snapshot(number) else { return Ok(()) };
        let pin = if snapshot.is_pinned() { Value::Null } else { "true".into() };
        self.annotate(&snapshot.key, json!({keys::KEEP: pin}))
    }
}
