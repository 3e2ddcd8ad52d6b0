//! A deletion while the driver fails every create call, although one may have made the snapshot.

use serde_json::json;
use testbed::csi::{CreateSnapshotRequest, ListSnapshotsRequest, ListSnapshotsResponse};
use testbed::{Code, Fault, Kind, Method, Role, World, until};

use crate::common::{CONTENT_FINALIZER, annotate, has_pvc_finalizer, running, start, text};

const SHORT: &str = "--settle-timeout=300ms";

fn outage() -> Fault {
    Fault::fail(Code::Internal, "the back end is down")
}

/// Asks for the snapshot `snap`, deletes it once it has met `fault`, and gives its content's name when it is gone.
fn deleted_during(world: &World, class: &str, fault: Fault) -> String {
    world.driver.inject(Method::CreateSnapshot, fault);
    world.snapshot("snap", "data", Some(class));
    world.error(Kind::Snapshot, "snap", "the back end is down");
    let content = world.content_name(Kind::Snapshot, "snap");
    world.delete(Kind::Snapshot, "snap");
    world.gone(Kind::Snapshot, "snap");
    content
}

/// Waits until the content has repeated its call twice more, and says `wait` to a user.
fn goes_on(world: &World, content: &str, wait: &str) {
    world.driver.called(Method::CreateSnapshot, world.driver.count(Method::CreateSnapshot) + 2);
    let why = world.kubectl(&["volumesnapshot", "why", &format!("vsc/{content}")]).success();
    assert!(why.contains(&format!("Waits for ({wait})")), "{why}");
    until("the PVC is free", || !has_pvc_finalizer(world, "data"));
}

fn assert_given_up(world: &World, content: &str) {
    world.gone(Kind::Content, content);
    let warning = world.event(Kind::Content, content, "DeletionUnsettled");
    let name = world.driver.requests::<CreateSnapshotRequest>().pop().unwrap().name;
    assert!(text(&warning["message"]).contains(&name), "{warning}");
}

#[test]
fn in_the_split_too_the_content_outlives_its_snapshot_until_the_driver_answers() {
    let world = World::alone();
    world.pvc("data");
    start(&world, Role::Controller, &[]);
    start(&world, Role::Sidecar, &[]);
    let content = deleted_during(&world, &world.class("gold"), outage().after_work());
    goes_on(&world, &content, "Unsettled");
    world.driver.heal(Method::CreateSnapshot);
    world.nothing_left();
}

#[test]
fn a_listed_snapshot_keeps_the_content_past_the_settle_timeout_until_an_answer_or_its_abandonment() {
    for (code, is_abandoned) in [(Code::Internal, false), (Code::Aborted, false), (Code::Internal, true)] {
        let (world, class) = running(&[SHORT]);
        let content = deleted_during(&world, &class, Fault::fail(code, "the back end is down").after_work());
        goes_on(&world, &content, "UnclaimedSnapshot");
        let lists = world.driver.requests::<ListSnapshotsRequest>();
        assert_eq!(Vec::from_iter(lists.iter().map(|it| &it.source_volume_id)), [&world.volume_handle("data")]);
        if is_abandoned {
            annotate(&world, Kind::Content, &content, "snapwarden.io/abandon", "true");
            world.gone(Kind::Content, &content);
        } else {
            world.driver.heal(Method::CreateSnapshot);
            world.nothing_left();
        }
    }
}

#[test]
fn a_group_is_kept_for_a_listed_member() {
    let (world, _) = running(&[SHORT]);
    world.patch(Kind::Pvc, "data", json!({"metadata": {"labels": {"app": "db"}}}));
    world.default_class(Kind::GroupClass, "gold");
    world.driver.inject(Method::CreateVolumeGroupSnapshot, outage().after_work());
    world.create(Kind::Group, "db", json!({"spec": {"source": {"selector": {"matchLabels": {"app": "db"}}}}}));
    world.error(Kind::Group, "db", "the back end is down");
    world.delete(Kind::Group, "db");
    world.gone(Kind::Group, "db");
    assert_eq!(world.own(Kind::GroupContent).len(), 1);
    world.driver.heal(Method::CreateVolumeGroupSnapshot);
    world.nothing_left();
}

#[test]
fn a_snapshot_that_another_content_has_in_any_spelling_keeps_nothing() {
    for prefix in ["", "S3://remote/"] {
        let (world, class) = running(&[SHORT]);
        world.snapshot("earlier", "data", Some(&class));
        world.ready(Kind::Snapshot, "earlier");
        world.driver.tamper(move |reply: &mut ListSnapshotsResponse| {
            let snapshots = reply.entries.iter_mut().flat_map(|entry| &mut entry.snapshot);
            snapshots.for_each(|it| it.snapshot_id.insert_str(0, prefix));
        });
        assert_given_up(&world, &deleted_during(&world, &class, outage()));
        assert_eq!(world.driver.count(Method::ListSnapshots), 1);
    }
}

#[test]
fn a_list_that_keeps_failing_ends_the_search_with_a_warning() {
    let (world, class) = running(&[SHORT]);
    world.driver.inject(Method::ListSnapshots, outage());
    assert_given_up(&world, &deleted_during(&world, &class, outage()));
    assert_eq!(world.driver.count(Method::ListSnapshots), 3);
}

#[test]
fn beside_a_controller_that_waits_for_the_content_the_search_ends_after_three_calls() {
    let world = World::alone();
    world.driver.inject(Method::CreateSnapshot, outage());
    let annotations = json!({
        "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted": "yes",
        "snapwarden.io/create-request": r#"{"name":"snapshot-1","parameters":{},"attempt":1,"mayExist":true}"#,
    });
    let spec = json!({
        "driver": world.driver.name(),
        "deletionPolicy": "Delete",
        "source": {"volumeHandle": "vol"},
        "volumeSnapshotRef": {"namespace": world.namespace(), "name": "snap", "uid": "1"},
    });
    let (content, metadata) =
        (world.scoped("snap"), json!({"annotations": annotations, "finalizers": [CONTENT_FINALIZER]}));
    world.create(Kind::Content, &content, json!({"metadata": metadata, "spec": spec}));
    world.delete(Kind::Content, &content);
    start(&world, Role::Sidecar, &[]);
    assert_given_up(&world, &content);
    assert_eq!(world.driver.count(Method::CreateSnapshot), 3);
}
