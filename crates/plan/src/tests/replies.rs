//! What is made of a driver's replies.

use snapwarden_model::call::{Call, Certainty, CsiSnapshot, Failure, Reply};
use snapwarden_model::keys;

use super::takeover::{bound, released};
use super::*;
use crate::types::Attempt;

fn create(family: Family) -> Call {
    Call::CreateSnapshot { family, name: "n".into(), volumes: vec!["vol".into()], parameters: [].into() }
}

fn cut(handle: &str, volume: &str) -> CsiSnapshot {
    CsiSnapshot { handle: handle.into(), volume: volume.into(), ..CsiSnapshot::default() }
}

/// Why `cut` is not believed, or nothing.
fn doubt(scene: &Scene, key: &Key, cut: CsiSnapshot, unrecorded: &[(&Key, &CsiSnapshot)]) -> String {
    scene.look(&scene.cache(WatchEvent::Listed), key, |view, record| {
        let Record::Content(content) = record else { panic!("{key} is no content") };
        let outcome = validate_reply(view, content, &create(content.family), Ok(Reply::Snapshot(cut)), unrecorded);
        outcome.err().map(|failure| failure.message).unwrap_or_default()
    })
}

#[test]
fn each_volume_of_a_group_has_one_member_that_stays_the_same() {
    let status = json!({"volumeSnapshotInfoList": [{"volumeHandle": "a", "snapshotHandle": "1"}]});
    let content = json!({"spec": {"source": {"volumeHandles": ["a", "b"]}}, "status": status});
    let (scene, key) = bound(Family::Group, Role::Sidecar, content);
    for (members, ready, expected) in [
        (vec![cut("1", "a"), cut("2", "b")], true, ""),
        (vec![cut("1", "a")], false, ""),
        (vec![cut("1", "a")], true, "which it calls ready with members for 1 of 2 volumes"),
        (vec![cut("1", "a"), cut("2", "a")], false, "which has two members of volume a"),
        (vec![cut("1", "a"), cut("1", "b")], false, "which has the member 1 twice"),
        (vec![cut("3", "a")], false, "whose member of volume a was 1 and is now 3"),
    ] {
        let doubt = doubt(&scene, &key, CsiSnapshot { members, ready, ..cut("g", "") }, &[]);
        assert_eq!(doubt.trim_start_matches("the driver answered with snapshot g, "), expected);
    }
}

#[test]
fn a_handle_that_another_content_has_just_been_given_is_not_believed() {
    let (scene, key) = bound(Family::Single, Role::Sidecar, json!({}));
    let [single, group] = Family::ALL.map(|family| Key::content(family, "other"));
    let with_member = CsiSnapshot { members: vec![cut("1", "other")], ..cut("g", "") };
    for (other, theirs, clashes) in [
        (&single, cut("1", "other"), true),
        (&single, cut("2", "other"), false),
        (&group, with_member, true),
        (&group, cut("1", ""), false),
        (&key, cut("1", "vol"), false),
    ] {
        let doubt = doubt(&scene, &key, cut("1", "vol"), &[(other, &theirs)]);
        assert_eq!(doubt.ends_with(&format!("belongs to {other}")), clashes, "{doubt}");
    }
}

#[test]
fn a_refusal_is_not_called_retriable_because_the_next_attempt_is_announced() {
    let request = json!({"name": "n", "parameters": {}, "attempt": 2}).to_string();
    let annotations = json!({Family::Single.names().being_created: "yes", keys::CREATE_REQUEST: request});
    let content = json!({"metadata": {"annotations": annotations}, "status": {"error": {"message": "no"}}});
    let (mut scene, key) = bound(Family::Single, Role::Sidecar, content);
    let refusal = Failure {
        code: "Internal",
        message: "no".into(),
        certainty: Certainty::Refused,
        transient: false,
        answered: true,
    };
    let answer =
        CallResult { call: create(Family::Single), outcome: Err(refusal), time: Time::default(), recorded: false };
    let attempt = Some(Attempt { number: 2, alone: true, sent: false });
    let memo = scene.memo(&key);
    (memo.csi.attempt, memo.csi.last_call) = (attempt, Some(answer));
    memo.reads.confirmed(2);
    assert!(matches!(scene.decide(&key), Step::Call(_)));
}

#[test]
fn a_group_whose_members_are_not_all_named_says_that_its_deletion_waits_for_them() {
    let (mut scene, _) = released(Family::Group, json!({"volumeGroupSnapshotHandle": "g"}));
    scene.settings.role = Role::Controller;
    let key = snapshot_key(Family::Group);
    scene.put(&key, json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}));
    assert!(matches!(scene.decide(&key), Step::Wait(Wait::MemberIds { .. })));
}

#[test]
fn a_member_is_not_taken_to_be_ready_because_its_group_is_out_of_sight() {
    let content = json!({"metadata": {"annotations": {keys::MEMBER_OF: "g"}}, "status": {"snapshotHandle": "1"}});
    let (mut scene, key) = bound(Family::Single, Role::Sidecar, content);
    assert!(matches!(scene.decide(&key), Step::Call(_)));
    scene.driver.lists_snapshots = false;
    assert_eq!(scene.decide(&key), Step::Done);
}

#[test]
fn a_doubt_names_no_content_or_volume_of_another_namespace() {
    let (mut scene, key) = bound(Family::Single, Role::Standalone, json!({}));
    let (source, reference) = (json!({"volumeHandle": "rival-db"}), json!({"namespace": "rival", "name": "db"}));
    let spec = json!({"driver": DRIVER, "deletionPolicy": "Delete", "source": source, "volumeSnapshotRef": reference});
    scene.put(&Key::content(Family::Single, "rival-db"), json!({"spec": spec, "status": {"snapshotHandle": "1"}}));
    assert!(doubt(&scene, &key, cut("1", "vol"), &[]).ends_with("belongs to another VolumeSnapshotContent"));
    assert!(doubt(&scene, &key, cut("2", "rival-db"), &[]).ends_with("which is of another volume"));
}
