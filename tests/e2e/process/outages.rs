//! Reads that keep failing, and a node that is missing.

use serde_json::json;
use testbed::{Kind, Role, Rule, World};

use super::{ANY_PORT, SNAPWARDEN, answers, take_snapshot};
use crate::common::start;

const CONTENTS: &str = "volumesnapshotcontents";

#[test]
fn a_leader_that_cannot_list_says_so_and_gives_up_the_lease_until_it_can() {
    let world = World::new();
    let pvs: Rule = ("", "persistentvolumes nodes", "get list watch");
    let user = world.user(&Role::Standalone.rules().into_iter().filter(|rule| *rule != pvs).collect::<Vec<_>>());
    let flags = [
        ANY_PORT,
        &format!("--kubeconfig={}", user.kubeconfig.display()),
        "--leader-election",
        "--leader-election-lease-duration=6s",
        "--leader-election-renew-deadline=5s",
        "--leader-election-retry-period=200ms",
    ];
    let program = world.start(SNAPWARDEN, Role::Standalone, &flags);
    program.logs("released the Lease");
    answers(&program, "/readyz", 503, "cannot list or watch persistentvolumes");
    answers(&program, "/metrics", 200, "\nsnapwarden_failing_watches 1");

    world.cluster.grant(&user, &[pvs]);
    take_snapshot(&world, "later");
    answers(&program, "/readyz", 200, "ok");
    answers(&program, "/metrics", 200, "\nsnapwarden_failing_watches 0");
}

#[test]
fn a_read_that_is_refused_is_a_named_wait() {
    let world = World::new();
    let program = start(&world, Role::Standalone, &[]);
    take_snapshot(&world, "snap");
    let content = world.content_name(Kind::Snapshot, "snap");
    program.kill();
    world.patch(Kind::Content, &content, json!({"metadata": {"finalizers": null}}));
    world.delete(Kind::Content, &content);

    let without_get = |rule: Rule<'static>| match rule.1.split(' ').any(|resource| resource == CONTENTS) {
        true => (rule.0, rule.1, "list watch create update patch delete"),
        false => rule,
    };
    let user = world.user(&Role::Standalone.rules().into_iter().map(without_get).collect::<Vec<_>>());
    let program = start(&world, Role::Standalone, &[ANY_PORT, &format!("--kubeconfig={}", user.kubeconfig.display())]);
    let event = world.event(Kind::Snapshot, "snap", "SnapshotReadFailed");
    assert!(event["message"].as_str().unwrap().contains(&format!("read VolumeSnapshotContent {content}")), "{event}");
    answers(&program, "/metrics", 200, "reason=\"Refused\"} 1");
}

#[test]
fn a_content_gets_its_node_label_once_a_node_fits() {
    let world = World::alone();
    let node = world.scoped("node");
    let term = json!({"matchExpressions": [{"key": "disk", "operator": "In", "values": [node]}]});
    world.pvc_with("data", json!({}), json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}}));
    start(&world, Role::Controller, &["--enable-distributed-snapshotting"]);
    let mut sidecar = world.command(SNAPWARDEN, Role::Sidecar, &["--node-deployment"]);
    sidecar.env("NODE_NAME", &node);
    world.run(sidecar);
    world.snapshot("snap", "data", Some(&world.class("gold")));
    let event = world.event(Kind::Snapshot, "snap", "SnapshotPending");
    assert!(event["message"].as_str().unwrap().starts_with("NoNode: waiting for a node"), "{event}");

    world.request("POST", "/api/v1/nodes", json!({"metadata": {"name": node, "labels": {"disk": node}}})).unwrap();
    world.ready(Kind::Snapshot, "snap");
}
