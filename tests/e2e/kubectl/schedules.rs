//! The commands for schedules, and `status`.

use serde_json::{Value, json};
use testbed::{Code, Crds, Fault, Kind, Method, Program, Role, Rule, User, World, until};

use super::{TENANT, document, run, run_as, says, start};
use crate::process::ANY_PORT;

const SCHEDULES: Rule = ("snapwarden.io", "snapshotschedules", "get list create patch");
/// Due so seldom that only a request starts a run.
const SELDOM: &str = "--schedule=@yearly";

/// A world with a controller and the PVCs `data` and `wal`. It is alone, because an operator serves every namespace.
fn world() -> World {
    let world = World::alone();
    world.cluster.install_crds(Crds::Operator);
    world.default_class(Kind::Class, "gold");
    world.default_class(Kind::GroupClass, "gold");
    ["data", "wal"].iter().for_each(|name| _ = world.app_pvc(name, "db"));
    start(&world, &["--max-create-attempts=2"]);
    world
}

fn operator(world: &World) -> Program {
    crate::common::start(world, Role::Operator, &[ANY_PORT])
}

fn tenant(world: &World) -> User {
    world.tenant(&[TENANT, &[SCHEDULES]].concat())
}

/// The values of `fields` in each of the items that a command prints, joined by spaces.
#[track_caller]
fn items(world: &World, line: &str, fields: &[&str]) -> Vec<String> {
    let printed = document(run(world, &format!("volumesnapshot {line} -o json")));
    let word = |value: &Value| value.as_str().map_or(value.to_string().replace('"', ""), String::from);
    let row = |item: &Value| Vec::from_iter(fields.iter().map(|field| word(&item[field]))).join(" ");
    printed["items"].as_array().unwrap().iter().map(row).collect()
}

#[track_caller]
fn why(world: &World, name: &str, reason: Value) -> String {
    let line = format!("volumesnapshot why {name}");
    until("why gives the reason", || {
        document(run(world, &format!("{line} -o json")))["waitingFor"]["reason"] == reason
    });
    run(world, &line).success()
}

#[test]
fn create_checks_the_spec_and_shows_the_next_runs() {
    let world = world();
    let flags = "nightly --time-zone Asia/Tokyo -l app=db --keep-daily 7 --keep-within 2d --spread 10m --mode group";
    let arguments = Vec::from_iter("create snapshotschedule".split(' ').chain(flags.split(' ')));
    let output = world.kubectl_as(&tenant(&world), &[&arguments[..], &["--schedule", " 30 2 * * *\r"]].concat());
    assert_eq!(output.stderr, "");
    let printed = output.success();
    says(&printed, &["snapshotschedule.snapwarden.io/nightly created"]);
    assert_eq!(printed.matches("02:30:00 JST").count(), 3, "{printed}");
    let spec = json!({
        "schedule": "30 2 * * *", "timeZone": "Asia/Tokyo", "selector": {"matchLabels": {"app": "db"}},
        "mode": "Group", "suspend": false, "spread": "10m", "retention": {"daily": 7, "within": "2d"},
    });
    assert_eq!(world.get(Kind::Schedule, "nightly")["spec"], spec);

    for (flags, cause) in [
        ("--schedule=often --all", "five fields"),
        ("--schedule=@daily --all --time-zone Mars/Olympus", "IANA"),
        ("--schedule=@daily --all --keep-within 6m", "minutes or months"),
        ("--schedule=@daily --all --keep-daily=-1", "0..=100000"),
        ("--schedule=@daily --all --spread 10", "duration"),
        ("--schedule=@daily --all=false", "-l or --all"),
        ("--schedule=@daily", "--selector"),
    ] {
        says(&run(&world, &format!("create snapshotschedule bad {flags}")).failure(), &[cause]);
    }
    let output = run(&world, &format!("create snapshotschedule typo {SELDOM} -l app=bd --class nil --dry-run=server"));
    says(&output.stderr, &["matches no PersistentVolumeClaim", "nil does not exist", "pile up"]);
    assert_eq!(world.list(Kind::Schedule).len(), 1);
    world.patch(Kind::Class, &world.scoped("gold"), json!({"deletionPolicy": "Retain"}));
    let output = run(&world, &format!("create snapshotschedule kept {SELDOM} --all --keep-last 1 --dry-run=server"));
    says(&output.stderr, &["pruning frees nothing"]);

    let line = format!("create snapshotschedule all {SELDOM} --all -A --kubeconfig /absent --dry-run -o json");
    let manifest = document(run(&world, &line));
    assert_eq!((&manifest["kind"], &manifest["spec"]["selector"]), (&json!("ClusterSnapshotSchedule"), &json!({})));
}

#[test]
fn run_waits_for_every_bound_pvc_and_fails_if_one_gets_no_snapshot() {
    let world = world();
    let tenant = tenant(&world);
    world.pending_pvc("spare", json!({"metadata": {"labels": {"app": "db"}}}));
    run(&world, &format!("create snapshotschedule nightly {SELDOM} -l app=db --suspend")).success();
    run(&world, "volumesnapshot run nightly --dry-run=server").success();
    assert!(world.get(Kind::Schedule, "nightly")["metadata"]["annotations"].is_null());
    operator(&world);
    for runs in 1..=2 {
        let output =
            run_as(&world, &tenant, "volumesnapshot run snapshotschedule.snapwarden.io/nightly --wait -o name");
        says(&output.stderr, &["spare is not bound"]);
        assert_eq!(output.success().lines().count(), 2);
        let ready = world.list(Kind::Snapshot).into_iter().filter(|it| it["status"]["readyToUse"] == true);
        assert_eq!(ready.count(), 2 * runs);
    }

    world.driver.inject(Method::CreateSnapshot, Fault::fail(Code::InvalidArgument, "pool is full"));
    says(&run(&world, "volumesnapshot run nightly --wait").failure(), &["the run is incomplete", "pool is full"]);
    world.patch(Kind::Schedule, "nightly", json!({"spec": {"template": {"className": "absent"}}}));
    says(&run(&world, "volumesnapshot run nightly --wait").failure(), &["data has no snapshot"]);
    world.patch(Kind::Schedule, "nightly", json!({"spec": {"selector": {"matchLabels": {"app": "none"}}}}));
    says(&run(&world, "volumesnapshot run nightly --wait").failure(), &["selects no bound PVC"]);
}

#[test]
fn a_cluster_schedule_of_groups_is_run_and_shown() {
    let world = world();
    let (name, namespace) = (world.scoped("all"), world.namespace());
    let scope = format!("--namespace-selector kubernetes.io/metadata.name={namespace}");
    run(&world, &format!("create snapshotschedule {name} {SELDOM} --all {scope} --mode Group --keep-last 1")).success();
    operator(&world);
    assert_eq!(items(&world, &format!("run {name} --wait"), &["kind"]), ["VolumeGroupSnapshot"]);
    for flags in ["".into(), format!(" -n {namespace}")] {
        assert_eq!(items(&world, &format!("retention {name}{flags}"), &["keptBy"]), ["[newest,last]"]);
    }
    until("the members are ready", || items(&world, "status", &["state"]) == ["scheduled", "scheduled"]);
    let output = run_as(&world, &tenant(&world), "volumesnapshot status");
    assert_eq!(output.stderr, "");
    let table = output.success();
    says(&table, &[&format!("csnapsched/{name}"), "vgs/"]);
    assert!(!table.contains("snapshot-"), "{table}");
    world.delete(Kind::ClusterSchedule, &name);
}

#[test]
fn retention_previews_what_the_operator_then_does() {
    let world = world();
    for (name, time) in [("a", "01T12"), ("b", "02T12"), ("c", "03T08"), ("d", "03T12"), ("pin", "01T01")] {
        world.snapshot(name, "data", None);
        world.ready(Kind::Snapshot, name);
        let labels = json!({"snapwarden.io/schedule": "nightly", "snapwarden.io/keep": (name == "pin").to_string()});
        let annotations = json!({"snapwarden.io/scheduled-for": format!("2020-01-{time}:00:00Z")});
        world.patch(Kind::Snapshot, name, json!({"metadata": {"labels": labels, "annotations": annotations}}));
    }
    run(&world, &format!("create snapshotschedule nightly {SELDOM} -l app=db --keep-daily 2")).success();
    let verdicts = |flags: &str| items(&world, &format!("retention nightly{flags}"), &["name", "keptBy"]);
    assert_eq!(verdicts(""), ["d [newest,daily]", "c []", "b [daily]", "a []", "pin [pinned]"]);
    assert_eq!(verdicts(" --keep-last 2")[1..3], ["c [last]", "b [daily]"]);
    assert_eq!(verdicts(" --keep-daily 0 --keep-within 5h")[1..3], ["c [within]", "b []"]);
    world.create(Kind::Rollback, "undo", json!({"spec": {"volumeSnapshotName": "a"}}));
    assert_eq!(verdicts("")[3], "a [rollingBack]");
    world.delete(Kind::Rollback, "undo");
    let output = run_as(&world, &tenant(&world), "volumesnapshot retention nightly");
    says(&output.stderr, &["keeps 3 of 5"]);
    says(&output.success(), &["KEPT BY", "2020-01-03 08:00:00 UTC   delete"]);
    assert_eq!(world.get(Kind::Schedule, "nightly")["spec"]["retention"], json!({"daily": 2}));

    operator(&world);
    ["a", "c"].iter().for_each(|name| world.gone(Kind::Snapshot, name));
    assert_eq!(verdicts(""), ["d [newest,daily]", "b [daily]", "pin [pinned]"]);
}

#[test]
fn status_and_why_follow_a_schedule_through_its_troubles() {
    let world = world();
    let states = || items(&world, "status", &["claim", "state"]);
    run(&world, "create volumesnapshot manual --pvc data --wait").success();
    assert_eq!(states(), ["data unscheduled", "wal unprotected"]);

    run(&world, &format!("create snapshotschedule nightly {SELDOM} -l app=bd")).success();
    says(&run(&world, "volumesnapshot why nightly").success(), &["NoOperator", "snapwarden operator"]);
    says(&run(&world, "volumesnapshot run nightly --wait --timeout 200ms").failure(), &["has not started the run"]);
    operator(&world);
    says(&why(&world, "nightly", json!("NoClaims")), &["--show-labels"]);

    let change = |spec: Value| world.patch(Kind::Schedule, "nightly", json!({"spec": spec}));
    change(json!({"selector": {"matchLabels": {"app": "db"}}, "schedule": "61 * * * *"}));
    says(&why(&world, "snapsched/nightly", json!("InvalidSchedule")), &["failed", "kubectl edit"]);
    says(&run(&world, "volumesnapshot status").success(), &["unscheduled", "nightly (not ready)"]);
    says(&run(&world, "volumesnapshot run nightly").failure(), &["61 * * * *"]);

    change(json!({"schedule": "@yearly", "suspend": true}));
    says(&why(&world, "nightly", json!("Suspended")), &["kubectl patch"]);
    change(json!({"suspend": false}));
    run(&world, "volumesnapshot run nightly --wait").success();
    says(&why(&world, "nightly", Value::Null), &["ready", "its next run"]);
    assert_eq!(states(), ["data scheduled", "wal scheduled"]);

    world.driver.inject(Method::CreateSnapshot, Fault::fail(Code::InvalidArgument, "pool is full"));
    run(&world, "volumesnapshot run nightly").success();
    until("both are behind", || states() == ["data behind", "wal behind"]);
    says(&why(&world, "nightly", json!("ClaimsBehind")), &["pool is full", "why volumesnapshot/nightly-data-"]);
}

#[test]
fn status_needs_no_operator_and_ignores_the_snapshots_of_an_earlier_pvc() {
    let world = super::with_snapshot(&["--restore-drills"]);
    run(&world, "volumesnapshot verify snap").success();
    says(&run(&world, "volumesnapshot status -A").success(), &["NAMESPACE", "unscheduled", "snap", "passed"]);
    world.delete(Kind::Pvc, "data");
    world.gone(Kind::Pvc, "data");
    world.delete(Kind::Volume, &world.scoped("data"));
    world.gone(Kind::Volume, &world.scoped("data"));
    let labelled = json!({"metadata": {"labels": {"app": "db"}}});
    world.pvc_with("data", labelled, json!({"spec": {"csi": {"volumeHandle": "vol-empty"}}}));
    for line in ["volumesnapshot list", "volumesnapshot list snap"] {
        says(&run(&world, line).success(), &["data (earlier)"]);
        says(&run_as(&world, &tenant(&world), line).success(), &["data (earlier)"]);
    }
    says(&run_as(&world, &tenant(&world), "volumesnapshot status").success(), &["unprotected"]);
    assert_eq!(items(&world, "status -l app=db", &["state", "newestSnapshot"]), ["unprotected null"]);
}
