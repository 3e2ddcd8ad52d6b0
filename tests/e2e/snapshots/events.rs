//! Events that happen again.

use serde_json::{Value, json};
use testbed::{Kind, Role, World, until};

/// Has the same error reported three times, by a controller that may use `verbs` on events. Gives each Event's count.
fn counts_with(verbs: &str) -> Vec<u64> {
    let world = World::alone();
    let mut rules = Role::Standalone.rules();
    rules.retain(|(_, resources, _)| *resources != "events");
    rules.push(("", "events", verbs));
    let kubeconfig = format!("--kubeconfig={}", world.user(&rules).kubeconfig.display());
    crate::common::start(&world, Role::Standalone, &[&kubeconfig]);
    world.snapshot("snap", "data", Some("missing"));
    let counts = || -> Vec<u64> {
        world.events(Kind::Snapshot, "snap").iter().filter_map(|event: &Value| event["count"].as_u64()).collect()
    };
    for time in 1..=3 {
        world.patch_status(Kind::Snapshot, "snap", json!({"error": null}));
        until("the error is reported", || (counts().iter().sum::<u64>() >= time).then_some(()));
    }
    counts()
}

#[test]
fn a_repeated_event_is_counted_on_one_event() {
    assert_eq!(counts_with("create patch"), [3]);
}

#[test]
fn without_the_right_to_patch_a_repeated_event_is_still_raised() {
    assert_eq!(counts_with("create"), [1, 1, 1]);
}
