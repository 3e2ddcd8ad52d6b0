//! What one namespace can do to another's deletion, and what it learns of the other.

use snapwarden_model::keys;

use super::takeover::bound;
use super::*;

/// The scene's clock stands at the start of 1970.
const JUST_NOW: &str = "1969-12-31T23:59:00Z";

/// A ready snapshot that was deleted at `time`.
fn deleted(family: Family, time: &str) -> (Scene, Key) {
    let status = json!({
        family.names().handle_field: "id",
        "readyToUse": true,
        "volumeSnapshotInfoList": [{"snapshotHandle": "member-id"}],
    });
    let (mut scene, content) = bound(family, Role::Controller, json!({"status": status}));
    let metadata = json!({"deletionTimestamp": time, "finalizers": [family.names().snapshot_finalizer]});
    let status = json!({"readyToUse": true, family.names().bound_field: content.name});
    scene.put(&snapshot_key(family), json!({"metadata": metadata, "status": status}));
    (scene, snapshot_key(family))
}

fn restore(scene: &mut Scene, namespace: &str, from: &Key, metadata: Value) {
    let (key, group) = (Key::pvc(namespace, "copy"), from.kind.api_group());
    let source = json!({"apiGroup": group, "kind": "VolumeSnapshot", "namespace": from.namespace, "name": from.name});
    let annotations = json!({keys::STORAGE_PROVISIONER[0]: DRIVER});
    let usual = json!({"creationTimestamp": "1969-01-01T00:00:00Z", "annotations": annotations});
    scene.put(&key, json!({"metadata": usual, "spec": {"dataSourceRef": source}}));
    scene.put(&key, json!({"metadata": metadata}));
}

#[test]
fn a_pvc_of_another_namespace_holds_up_a_deletion_only_while_its_restore_may_be_under_way() {
    for (time, metadata, waits) in [
        (JUST_NOW, json!({}), true),
        ("1969-12-31T23:50:00Z", json!({}), false),
        (JUST_NOW, json!({"creationTimestamp": "1969-12-31T23:59:01Z"}), false),
        (JUST_NOW, json!({"deletionTimestamp": JUST_NOW}), false),
        (JUST_NOW, json!({"annotations": null}), false),
        (JUST_NOW, json!({"annotations": {keys::STORAGE_PROVISIONER[0]: "other.example.com"}}), false),
    ] {
        let (mut scene, key) = deleted(Family::Single, time);
        restore(&mut scene, "other", &key, metadata.clone());
        match scene.decide(&key) {
            Step::Wait(Wait::CrossNamespaceRestore) if waits => {}
            Step::Write(_) if !waits => {}
            step => panic!("{time} {metadata}: {step:?}"),
        }
    }
}

#[test]
fn only_the_pvcs_of_the_snapshots_own_namespace_are_named_and_waited_for_without_limit() {
    let (mut scene, key) = deleted(Family::Single, "1969-06-01T00:00:00Z");
    restore(&mut scene, "other", &key, json!({}));
    restore(&mut scene, "team", &key, json!({"annotations": null}));
    assert_eq!(scene.decide(&key), Step::Wait(Wait::Restore(vec![Key::pvc("team", "copy")])));
}

#[test]
fn a_forged_owner_reference_in_another_namespace_makes_no_member() {
    let (mut scene, key) = deleted(Family::Group, JUST_NOW);
    let before = scene.decide(&key);
    let api_version = key.kind.api_version("v1");
    let owner = json!({"apiVersion": api_version, "kind": key.kind.name(), "name": "snap", "uid": "snap-uid"});
    let metadata = json!({"ownerReferences": [owner], "finalizers": [keys::PROVISIONER_FINALIZER]});
    let forged = json!({"metadata": metadata, "spec": {"source": {"persistentVolumeClaimName": "data"}}});
    scene.put(&Key::snapshot(Family::Single, "other", "forged"), forged.clone());
    assert_eq!(scene.decide(&key), before);
    scene.put(&Key::snapshot(Family::Single, "team", "real"), forged);
    assert!(matches!(scene.decide(&key), Step::Wait(Wait::Provisioner(_))));
}

#[test]
fn a_members_copy_in_another_namespace_is_not_named_and_holds_up_the_group_for_a_limited_time() {
    for (time, waits) in [(JUST_NOW, true), ("1969-06-01T00:00:00Z", false)] {
        let (mut scene, key) = deleted(Family::Group, time);
        let reference = json!({"namespace": "other", "name": "copy", "uid": "copy-uid"});
        let source = json!({"snapshotHandle": "member-id"});
        let spec =
            json!({"driver": DRIVER, "deletionPolicy": "Retain", "source": source, "volumeSnapshotRef": reference});
        scene.put(&Key::content(Family::Single, "copy"), json!({"spec": spec, "status": source}));
        let (metadata, source) =
            (json!({"finalizers": [keys::PROVISIONER_FINALIZER]}), json!({"volumeSnapshotContentName": "copy"}));
        let copy = Key::snapshot(Family::Single, "other", "copy");
        scene.put(&copy, json!({"metadata": metadata, "spec": {"source": source}}));
        match scene.decide(&key) {
            Step::Wait(Wait::CrossNamespaceRestore) if waits => {}
            Step::Write(_) if !waits => {}
            step => panic!("{time}: {step:?}"),
        }
    }
}
