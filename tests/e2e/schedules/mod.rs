//! The operator's schedules, beside `standalone`. `tests/schedules` runs the same rules through years.

mod retention;
mod runs;
mod spec;

use serde_json::{Value, json};
use testbed::{Crds, Kind, Program, Role, World, merged, until};

use crate::common::{annotate, start, text};
use crate::process::ANY_PORT;

const LABEL: &str = "snapwarden.io/schedule";
const SCHEDULED_FOR: &str = "snapwarden.io/scheduled-for";
/// These tests start their runs by the annotation, so their schedules are due as seldom as can be.
const SELDOM: &str = "0 0 29 2 *";

/// A world with `standalone`, a default class and these PVCs. It is alone, because an operator serves every namespace.
fn world_with(claims: &[&str]) -> World {
    let world = World::alone();
    world.cluster.install_crds(Crds::Operator);
    world.default_class(Kind::Class, "default");
    claims.iter().for_each(|pvc| _ = world.app_pvc(pvc, "db"));
    start(&world, Role::Standalone, &[]);
    world
}

fn operator(world: &World) -> Program {
    start(world, Role::Operator, &[ANY_PORT])
}

fn schedule(spec: Value) -> Value {
    json!({"spec": merged(json!({"schedule": SELDOM, "selector": {"matchLabels": {"app": "db"}}}), spec)})
}

/// Asks for a run, waits until that has started, and returns its time.
fn run(world: &World, name: &str, request: &str) -> Value {
    annotate(world, Kind::Schedule, name, "snapwarden.io/run", request);
    let started = world.wait(Kind::Schedule, name, "starts a run", |it| it["status"]["lastRunRequest"] == request);
    started["status"]["lastScheduleTime"].clone()
}

/// Asks for a run, waits until it has succeeded, and returns the names of its snapshots.
pub fn run_to_success(world: &World, name: &str, request: &str) -> Vec<String> {
    let time = run(world, name, request);
    world.wait(Kind::Schedule, name, "succeeds", |it| it["status"]["lastSuccessfulTime"] == time);
    let of_the_run = live(world).into_iter().filter(|it| it["metadata"]["annotations"][SCHEDULED_FOR] == time);
    of_the_run.map(|it| name_of(&it)).collect()
}

/// The snapshots that are not being deleted.
fn live(world: &World) -> Vec<Value> {
    world.list(Kind::Snapshot).into_iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null()).collect()
}

fn name_of(object: &Value) -> String {
    text(&object["metadata"]["name"]).into()
}

fn names(world: &World) -> Vec<String> {
    live(world).iter().map(name_of).collect()
}

/// A ready snapshot from before the schedule `nightly`, which is handed over to it.
fn hand_over(world: &World, name: &str, pvc: &str, day: &str) {
    world.snapshot(name, pvc, None);
    world.ready(Kind::Snapshot, name);
    let metadata = json!({"labels": {LABEL: "nightly"}, "annotations": {SCHEDULED_FOR: format!("{day}T12:00:00Z")}});
    world.patch(Kind::Snapshot, name, json!({"metadata": metadata}));
}

/// Waits until the schedule `nightly` lists the PVC with this reason, and returns the message.
#[track_caller]
fn behind(world: &World, pvc: &str, reason: &str) -> String {
    until(&format!("{pvc} is listed as {reason}"), || {
        let schedule = world.get(Kind::Schedule, "nightly");
        let mut listed = schedule["status"]["behind"].as_array()?.iter();
        listed.find(|it| it["claim"] == pvc && it["reason"] == reason).map(|it| text(&it["message"]).to_owned())
    })
}
