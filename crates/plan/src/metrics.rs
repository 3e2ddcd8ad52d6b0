//! The metrics of single features, by the role that serves them. Those of all snapshots and waits are the engine's.

use crate::freeze::{self, ThawGauges};
use crate::rollback::RollbackGauges;
use crate::schedule::ScheduleGauges;
use crate::types::{Event, EventCounter, Gauge, Gauges, Histogram, Role};

const CHECKS: EventCounter = EventCounter {
    name: "snapwarden_checks",
    help: "Checks of schedules by result",
    results: &[(Event::CHECK_PASSED, "passed"), (Event::CHECK_FAILED, "failed"), (Event::CHECK_SKIPPED, "skipped")],
};

pub fn gauges(role: Role) -> Vec<Gauge> {
    match role {
        Role::Operator => {
            ScheduleGauges::describe().chain(RollbackGauges::describe()).chain(ThawGauges::describe()).collect()
        }
        Role::Standalone | Role::Controller | Role::Sidecar => Vec::new(),
    }
}

pub fn histograms(role: Role) -> &'static [Histogram] {
    match role {
        Role::Operator => &[freeze::DURATIONS],
        Role::Standalone | Role::Controller | Role::Sidecar => &[],
    }
}

pub fn event_counters(role: Role) -> &'static [EventCounter] {
    match role {
        Role::Standalone => &[EventCounter {
            name: "snapwarden_restore_drills",
            help: "Restore drills by result",
            results: &[
                (Event::DRILL_PASSED, "passed"),
                (Event::DRILL_FAILED, "failed"),
                (Event::DRILL_SKIPPED, "skipped"),
            ],
        }],
        Role::Operator => &[
            CHECKS,
            EventCounter {
                name: "snapwarden_failed_thaws",
                help: "Pods in which a schedule's after hook was given up",
                results: &[(Event::THAW_GIVEN_UP, "given_up")],
            },
            EventCounter {
                name: "snapwarden_rollbacks",
                help: "Rollbacks by result",
                results: &[(Event::ROLLBACK_SUCCEEDED, "succeeded"), (Event::ROLLBACK_FAILED, "failed")],
            },
            EventCounter {
                name: "snapwarden_workload_restarts",
                help: "Workloads that a rollback has scaled to zero, by whether it has started them again",
                results: &[(Event::WORKLOAD_STARTED, "started"), (Event::WORKLOAD_LEFT_STOPPED, "withheld")],
            },
        ],
        Role::Controller | Role::Sidecar => &[],
    }
}
