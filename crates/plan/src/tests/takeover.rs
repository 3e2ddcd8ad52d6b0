//! States that other programs leave behind, or keep bringing back.

use snapwarden_model::call::{Call, Failure};
use snapwarden_model::keys;

use super::*;
use crate::types::Attempt;

/// A scene whose snapshot is bound to an unready content, and that content's key.
pub(super) fn bound(family: Family, role: Role, content: Value) -> (Scene, Key) {
    let (mut scene, key, names) = (Scene::new(role, family), Key::content(family, "content"), family.names());
    let source =
        if family == Family::Group { json!({"volumeHandles": ["vol"]}) } else { json!({"volumeHandle": "vol"}) };
    let reference = json!({"namespace": "team", "name": "snap", "uid": "snap-uid"});
    let spec =
        json!({"driver": DRIVER, "deletionPolicy": "Delete", "source": source, names.reference_field: reference});
    scene.put(&key, json!({"metadata": {"finalizers": [names.content_finalizer]}, "spec": spec}));
    scene.put(&key, content);
    let finalizers = [names.snapshot_finalizer, keys::BOUND_FINALIZER];
    let status = json!({names.bound_field: "content", "readyToUse": false});
    scene.put(&snapshot_key(family), json!({"metadata": {"finalizers": finalizers}, "status": status}));
    (scene, key)
}

fn memo_update(step: Step) -> Option<MemoUpdate> {
    let Step::Write(mut writes) = step else { return None };
    writes.remove(0).memo_update
}

#[test]
fn what_another_controller_undoes_is_not_done_again_until_the_content_changes() {
    let (mut scene, content) =
        bound(Family::Single, Role::Standalone, json!({"status": {"snapshotHandle": "id", "creationTime": 1}}));
    let key = snapshot_key(Family::Single);
    scene.put(&key, json!({"status": {"error": {"message": "theirs"}, "creationTime": "1970-01-01T00:00:00Z"}}));

    let Some(MemoUpdate::PvcFinalizerAdded(version)) = memo_update(scene.decide(&key)) else {
        panic!("the claim is not held")
    };
    scene.memo(&key).finalized_pvcs.insert(Key::pvc("team", "data"), version);
    let Some(MemoUpdate::ErrorReplaced(message, version)) = memo_update(scene.decide(&key)) else {
        panic!("the error is not cleared")
    };
    scene.memo(&key).status.replaced_error = Some((message, version));
    assert!(matches!(scene.decide(&key), Step::Wait(Wait::Readiness { .. })));

    scene.put(&content, json!({"status": {"readyToUse": true}}));
    assert!(
        matches!(scene.decide(&key), Step::Write(writes) if writes[0].body["status"].get("error") == Some(&Value::Null))
    );
}

pub(super) fn released(family: Family, status: Value) -> (Scene, Key) {
    let metadata =
        json!({"deletionTimestamp": "2030-01-01T00:00:00Z", "annotations": {family.names().being_deleted: "yes"}});
    bound(family, Role::Sidecar, json!({"metadata": metadata, "status": status}))
}

#[test]
fn a_mark_that_is_wiped_during_a_call_with_an_unknown_outcome_is_put_back() {
    let (mut scene, content) = released(Family::Single, json!({"error": {"message": "timed out"}}));
    let call =
        Call::CreateSnapshot { family: Family::Single, name: "n".into(), volumes: vec![], parameters: [].into() };
    let answer = CallResult { call, outcome: Err(Failure::malformed("")), time: Time::default(), recorded: true };
    let attempt = Attempt { number: 1, alone: true, sent: true };
    let memo = &mut scene.memo(&content).csi;
    (memo.attempt, memo.last_call) = (Some(attempt), Some(answer));
    assert!(
        matches!(scene.decide(&content), Step::Write(writes) if writes[0].purpose == "restore the being-created annotation")
    );
}

#[test]
fn a_group_is_not_deleted_before_the_driver_has_named_its_members() {
    let (mut scene, content) = released(Family::Group, json!({"volumeGroupSnapshotHandle": "group-id"}));
    scene.memo(&content).reads.confirmed(2);
    assert!(matches!(scene.decide(&content), Step::Call(order) if order.call.method() == "CreateVolumeGroupSnapshot"));
}

#[test]
fn an_import_takes_its_snapshots_class_and_loses_a_restored_release_however_it_is_bound() {
    for uid in [None, Some("snap-uid")] {
        let (key, names) = (snapshot_key(Family::Single), Family::Single.names());
        let source = json!({"volumeHandle": null, "snapshotHandle": "id"});
        let spec = json!({"source": source, "volumeSnapshotClassName": "saved", "volumeSnapshotRef": {"uid": uid}});
        let saved = json!({"metadata": {"annotations": {names.being_deleted: "yes"}}, "spec": spec});
        let (mut scene, _) = bound(Family::Single, Role::Controller, saved);
        scene.class(Family::Single, "gold", json!({}));
        let source = json!({"persistentVolumeClaimName": null, "volumeSnapshotContentName": "content"});
        scene.put(&key, json!({"spec": {"source": source}, "status": null}));
        scene.memo(&key).reads.confirmed(3);

        let Step::Write(writes) = scene.decide(&key) else { panic!("no write") };
        assert_eq!(writes[0].body["metadata"]["annotations"], json!({names.being_deleted: null}));
        assert_eq!(writes[0].body["spec"]["volumeSnapshotClassName"].as_str(), uid.is_none().then_some("gold"));
    }
}

#[test]
fn a_content_follows_a_snapshot_that_slipped_past_its_finalizer_but_no_other_orphan() {
    for family in Family::ALL {
        for (last_state, follows) in [
            (json!({}), true),
            (json!({"metadata": {"finalizers": null}}), false),
            (json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}), false),
            (json!({"status": {"readyToUse": true}}), false),
        ] {
            let ((mut scene, content), key) = (bound(family, Role::Controller, json!({})), snapshot_key(family));
            scene.put(&key, last_state.clone());
            let mut cache = scene.cache(WatchEvent::Listed);
            // A reply may show it gone before the watch says how.
            cache.remove_deleted(&key, &"snap-uid".into());
            let changes = cache.observe(key.kind, WatchEvent::Deleted(scene.objects[&key].to_string().into()));
            let is_deleted = matches!(scene.look(&cache, &content, decide), Step::Write(_));
            assert_eq!((is_deleted, !changes.is_empty()), (follows, follows), "{last_state}");
        }
    }
}

#[test]
fn field_owners_are_forgotten_only_by_the_write_that_ends_an_object() {
    let ours = Family::Single.names().content_finalizer;
    for (finalizers, is_last) in [(json!([ours]), true), (json!([ours, "example.com/keep"]), false)] {
        let (mut scene, key) = released(Family::Single, json!({}));
        scene.put(&key, json!({"metadata": {"finalizers": finalizers}}));
        let Step::Write(writes) = scene.decide(&key) else { panic!("the content is kept") };
        assert_eq!(writes[0].purpose, "remove the content's finalizer");
        assert_eq!(writes[0].body["metadata"].get("managedFields"), is_last.then_some(&json!([{}])));
    }
}
