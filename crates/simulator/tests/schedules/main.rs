//! The rules of schedules, on simulated time. `tests/e2e/schedules` runs them on a real control plane.

mod cluster;
mod cost;
mod restic;
mod timetable;
mod years;

use serde_json::{Value, json};
use snapwarden_model::Time;
use snapwarden_plan::schedule::{BadSpec, ValidSpec};
use testbed::merged;

/// They move their clocks at 02:00, at midnight, by half an hour, and not at all.
const ZONES: [&str; 5] = ["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu", "UTC"];

fn time(text: &str) -> Time {
    text.parse().unwrap()
}

fn parse(spec: Value) -> Result<ValidSpec, BadSpec> {
    let spec = merged(json!({"schedule": "@daily", "selector": {}}), spec);
    ValidSpec::parse(&serde_json::from_value(spec).unwrap(), None)
}

/// A `retention` with at least one rule.
fn any_retention(random: &mut fastrand::Rng, most: u32) -> Value {
    let rules = ["last", "hourly", "daily", "weekly", "monthly", "yearly"];
    let mut retention = json!({rules[random.usize(..rules.len())]: random.u32(1..=most)});
    for rule in rules {
        if random.u8(..3) == 0 {
            retention[rule] = random.u32(1..=most).into();
        }
    }
    if random.u8(..3) == 0 {
        retention["within"] = format!("{}d{}h", random.u32(..most), random.u32(1..24)).into();
    }
    retention
}
