//! `afterClaimGone`.

use super::*;

fn with_old_snapshots() -> Cluster {
    let mut cluster = Cluster::new(json!({"retention": {"last": 5, "afterClaimGone": "3d"}}));
    cluster.take("a");
    cluster.take("b");
    cluster.pass(days(30));
    cluster
}

#[test]
fn it_counts_from_when_the_pvc_was_first_seen_to_be_gone() {
    let mut cluster = with_old_snapshots();
    cluster.put(&snapshot("a"), label(keys::KEEP, "true"));
    cluster.delete(&pvc("data"));
    cluster.pass(days(3));
    assert_eq!(cluster.left(), ["a", "b"]);
    cluster.pass(SignedDuration::from_secs(1));
    assert_eq!(cluster.left(), ["a"]);
}

#[test]
fn it_starts_again_if_the_pvc_has_been_back() {
    let mut cluster = with_old_snapshots();
    let volume = cluster.volume_of("data");
    cluster.delete(&pvc("data"));
    cluster.pass(days(2));
    cluster.bind("data", &volume);
    assert_eq!(cluster.status()["goneClaims"], Value::Null);
    cluster.delete(&pvc("data"));
    cluster.pass(days(2));
    assert_eq!(cluster.left(), ["a", "b"]);
}

#[test]
fn it_does_not_count_during_a_rollback() {
    let mut cluster = with_old_snapshots();
    cluster.rollback(json!({"volumeSnapshotName": "a"}), "Running");
    cluster.delete(&pvc("data"));
    cluster.pass(days(4));
    assert_eq!(cluster.left(), ["a", "b"]);
}

#[test]
fn the_rules_keep_an_earlier_pvcs_snapshots_until_every_pvc_of_the_name_has_expired() {
    let mut cluster = with_old_snapshots();
    cluster.replace("data");
    cluster.take("c");
    cluster.pass(days(4));
    cluster.delete(&pvc("data"));
    cluster.pass(days(2));
    assert_eq!(cluster.left(), ["a", "b", "c"]);
    cluster.pass(days(2));
    assert_eq!(cluster.left(), [""; 0]);
}

#[test]
fn it_ends_the_protection_of_an_earlier_pvcs_last_snapshot() {
    let mut cluster = with_old_snapshots();
    cluster.change(json!({"retention": {"last": 1}}));
    cluster.replace("data");
    cluster.take("c");
    cluster.pass(days(2));
    assert_eq!(cluster.left(), ["b", "c"]);
    cluster.pass(days(2));
    assert_eq!(cluster.left(), ["c"]);
}

#[test]
fn a_group_goes_when_all_of_its_pvcs_have_expired() {
    let mut cluster = Cluster::new(json!({"mode": "Group", "retention": {"last": 1, "afterClaimGone": "3d"}}));
    cluster.provision("wal");
    cluster.take_group("a", &["data", "wal"]);
    cluster.delete(&pvc("wal"));
    cluster.pass(days(4));
    assert_eq!(cluster.left(), ["a"]);
    cluster.delete(&pvc("data"));
    cluster.pass(days(4));
    assert_eq!(cluster.left(), [""; 0]);
}

#[test]
fn a_pvc_whose_snapshots_are_all_pinned_holds_no_record() {
    let mut cluster = with_old_snapshots();
    ["a", "b"].iter().for_each(|name| drop(cluster.put(&snapshot(name), label(keys::KEEP, "true"))));
    cluster.delete(&pvc("data"));
    assert_eq!(cluster.status()["goneClaims"], Value::Null);
}
