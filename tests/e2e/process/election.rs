//! Several replicas, one Lease.

use serde_json::{Value, json};
use testbed::{Kind, Method, Program, Request, Role, World, stays, until};

use super::{ANY_PORT, SNAPWARDEN, answers, ask_for_snapshot, take_snapshot};

const QUICK: [&str; 5] = [
    ANY_PORT,
    "--leader-election",
    "--leader-election-lease-duration=6s",
    "--leader-election-renew-deadline=5s",
    "--leader-election-retry-period=200ms",
];
/// Longer than any test waits, so that a takeover shows that the Lease was released.
const ENDLESS: &str = "--leader-election-lease-duration=1h";

fn replica(world: &World, flags: &[&str]) -> Program {
    world.start(SNAPWARDEN, Role::Standalone, &[&QUICK, flags].concat())
}

fn leader(world: &World, flags: &[&str]) -> Program {
    let program = replica(world, flags);
    program.logs("became the leader");
    program
}

fn standby(world: &World, flags: &[&str]) -> Program {
    let program = replica(world, flags);
    program.logs("holds it");
    program
}

fn lease_name(world: &World) -> String {
    format!("external-snapshotter-leader-{}", world.driver.name().replace('.', "-"))
}

fn lease(world: &World) -> Value {
    world.get(Kind::Lease, &lease_name(world))
}

#[test]
fn a_standby_is_ready_and_takes_over_from_a_leader_that_crashes() {
    let world = World::new();
    let first = leader(&world, &["--leader-election-labels=team:storage"]);
    let second = standby(&world, &[]);
    answers(&first, "/metrics", 200, "leader_election_master_status{name=\"\"} 1");
    answers(&second, "/metrics", 200, "leader_election_master_status{name=\"\"} 0");
    answers(&second, "/readyz", 200, "ok");
    let holder = lease(&world)["spec"]["holderIdentity"].as_str().unwrap().to_owned();
    assert_eq!(world.event(Kind::Lease, &lease_name(&world), "LeaderElection")["message"], holder + " became leader");

    first.kill();
    take_snapshot(&world, "after");
    let lease = lease(&world);
    assert_eq!(
        (&lease["spec"]["leaseTransitions"], &lease["metadata"]["labels"]["team"]),
        (&json!(1), &json!("storage"))
    );
}

/// Checks the condition once the replicas have read the Lease twice more, and so have acted on the first reading.
#[track_caller]
fn stays_through_two_elections(world: &World, what: &str, condition: impl FnMut() -> bool) {
    let is_reading = |it: &&Request| it.action() == "get leases" && it.namespace == world.namespace();
    let readings = || world.cluster.audit().iter().filter(is_reading).count();
    let before = readings();
    until("the Lease is read twice", || readings() >= before + 2);
    stays(what, condition);
}

#[test]
fn a_standby_writes_nothing_and_takes_over_without_listing_again() {
    let world = World::new();
    let name = lease_name(&world);
    world.create(Kind::Lease, &name, json!({"spec": {"holderIdentity": "other", "leaseDurationSeconds": 3600}}));
    let program = standby(&world, &[]);
    program.logs("the standby's caches are filled");
    ask_for_snapshot(&world, "waiting");
    stays_through_two_elections(&world, "the standby writes nothing", || {
        !world.requests().iter().any(Request::is_write)
    });

    world.forget_requests();
    world.patch(Kind::Lease, &name, json!({"spec": {"holderIdentity": ""}}));
    world.ready(Kind::Snapshot, "waiting");
    assert_eq!(Vec::from_iter(world.requests().into_iter().filter(|request| request.verb == "list")), []);
}

#[test]
fn a_leader_whose_clock_is_years_behind_is_respected_while_it_renews() {
    let world = World::new();
    let name = lease_name(&world);
    let renewal = |second: u32| json!({"spec": {"renewTime": format!("2020-01-01T00:00:0{second}.000000Z")}});
    world.create(Kind::Lease, &name, json!({"spec": {"holderIdentity": "other", "leaseDurationSeconds": 3600}}));
    standby(&world, &[]);
    ask_for_snapshot(&world, "waiting");
    for second in 0..2 {
        world.patch(Kind::Lease, &name, renewal(second));
        stays_through_two_elections(&world, "the standby calls no driver", || {
            world.driver.count(Method::CreateSnapshot) == 0
        });
    }
    world.patch(Kind::Lease, &name, json!({"spec": {"leaseDurationSeconds": 1}}));
    world.ready(Kind::Snapshot, "waiting");
}

#[test]
fn the_gate_decides_whether_an_orderly_exit_releases_the_lease() {
    let world = World::new();
    let first = leader(&world, &[ENDLESS, "--feature-gates=ReleaseLeaderElectionOnExit=true"]);
    let second = standby(&world, &[ENDLESS]);
    first.signal("TERM");
    assert!(first.exited().success());
    second.logs("became the leader");

    let third = standby(&world, &[]);
    let holder = lease(&world)["spec"]["holderIdentity"].take();
    for program in [third, second] {
        program.signal("INT");
        assert!(program.exited().success());
    }
    assert_eq!(lease(&world)["spec"]["holderIdentity"], holder);
}

#[test]
fn a_leader_survives_an_edit_of_its_lease_but_not_a_new_holder() {
    let world = World::new();
    let program = leader(&world, &[ENDLESS]);
    world.patch(Kind::Lease, &lease_name(&world), json!({"metadata": {"annotations": {"note": "kept"}}}));
    answers(&program, "/metrics", 200, "leader_election_slowpath_total{name=\"\"} 1");
    let renewed = lease(&world)["spec"]["renewTime"].take();
    until("it renews", || lease(&world)["spec"]["renewTime"] != renewed);
    assert_eq!(lease(&world)["metadata"]["annotations"]["note"], "kept");

    world.patch(Kind::Lease, &lease_name(&world), json!({"spec": {"holderIdentity": "usurper"}}));
    assert_eq!(program.exited().code(), Some(1));
    program.logs("usurper has taken it");
}

#[test]
fn a_leader_that_was_frozen_past_its_lease_exits_when_it_wakes() {
    let world = World::new();
    let (first, second) = (leader(&world, &[]), standby(&world, &[]));
    first.signal("STOP");
    second.logs("became the leader");
    first.signal("CONT");
    assert_eq!(first.exited().code(), Some(1));
    first.logs("lost the Lease");
}

#[test]
fn a_leader_whose_driver_stays_down_releases_the_lease_and_may_lead_again() {
    let world = World::new();
    let (first, second) = (leader(&world, &[]), standby(&world, &[]));
    world.driver.stop();
    first.logs("released the Lease");
    second.logs("lost the connection to the CSI driver");
    stays("a replica without a driver does not lead", || lease(&world)["spec"]["holderIdentity"] == "");

    second.kill();
    world.driver.restart();
    world.pvc("later");
    world.snapshot("later", "later", Some(&world.class("later")));
    world.ready(Kind::Snapshot, "later");
}
