//! The guards of the mode `Group`, and changes of mode.

use super::*;

const BOTH: &[&str] = &["data", "wal"];

fn keeping(count: u32) -> Cluster {
    let mut cluster = Cluster::new(json!({"mode": "Group", "retention": {"last": count}}));
    cluster.provision("wal");
    cluster
}

#[test]
fn a_member_that_is_deleted_replaced_or_deselected_keeps_its_last_group() {
    let deleted = |cluster: &mut Cluster| cluster.delete(&pvc("data"));
    let replaced = |cluster: &mut Cluster| cluster.replace("data");
    let deselected = |cluster: &mut Cluster| drop(cluster.put(&pvc("data"), label("app", Value::Null)));
    let cases: [(fn(&mut Cluster), _, _); 3] = [
        (deleted, &["wal"][..], "earlierClaim"),
        (replaced, BOTH, "earlierClaim"),
        (deselected, &["wal"], "lastOfClaim"),
    ];
    for (change, members, reason) in cases {
        let mut cluster = keeping(1);
        cluster.take_group("a", BOTH);
        cluster.take_group("b", BOTH);
        change(&mut cluster);
        cluster.take_group("c", members);
        cluster.take_group("d", members);
        assert_eq!(cluster.left(), ["b", "d"]);
        assert_eq!(cluster.kept_by("b"), reason);
    }
}

#[test]
fn a_pinned_member_pins_its_group_which_takes_no_place() {
    let mut cluster = keeping(1);
    ["a", "b", "c"].iter().for_each(|name| cluster.take_group(name, BOTH));
    cluster.put(&snapshot("c-wal"), label(keys::KEEP, "true"));
    assert_eq!(cluster.left(), ["b", "c"]);
}

#[test]
fn a_broken_group_takes_no_place_and_ages_out() {
    let vanishes = |cluster: &mut Cluster| cluster.delete(&snapshot("c-wal"));
    let is_deleted = |cluster: &mut Cluster| {
        cluster.put(&snapshot("c-wal"), json!({"metadata": {"deletionTimestamp": cluster.now, "finalizers": ["a"]}}));
    };
    for break_it in [vanishes as fn(&mut Cluster), is_deleted] {
        let mut cluster = keeping(2);
        ["a", "b", "c"].iter().for_each(|name| cluster.take_group(name, BOTH));
        break_it(&mut cluster);
        assert_eq!(cluster.left(), ["a", "b", "c"]);
        cluster.take_group("d", BOTH);
        assert_eq!(cluster.left(), ["b", "c", "d"]);
        cluster.take_group("e", BOTH);
        assert_eq!(cluster.left(), ["d", "e"]);
    }
}

#[test]
fn groups_whose_members_the_cache_lacks_stay() {
    let mut cluster = keeping(1);
    ["a", "b", "c"].iter().for_each(|name| cluster.take_group(name, &["data"]));
    ["b-data", "c-data"].iter().for_each(|name| cluster.delete(&snapshot(name)));
    assert_eq!(cluster.left(), ["a", "b", "c"]);
}

#[test]
fn single_snapshots_age_out_under_groups_that_hold_their_pvc() {
    let mut cluster = keeping(2);
    cluster.take("a");
    cluster.take("b");
    cluster.take_group("c", &["wal"]);
    assert_eq!(cluster.left(), ["a", "b", "c"]);
    cluster.take_group("d", BOTH);
    assert_eq!(cluster.left(), ["b", "c", "d"]);
    cluster.take_group("e", BOTH);
    assert_eq!(cluster.left(), ["d", "e"]);
}

#[test]
fn groups_age_out_once_each_member_has_single_snapshots() {
    let mut cluster = keeping(1);
    cluster.take_group("a", BOTH);
    cluster.take_group("b", BOTH);
    cluster.change(json!({"mode": "Each"}));
    cluster.take("c");
    assert_eq!(cluster.left(), ["c", "b"]);
    cluster.cut("d", "wal");
    cluster.put(&snapshot("d"), label(keys::SCHEDULE, "plan"));
    assert_eq!(cluster.left(), ["c", "d"]);
}

#[test]
fn a_deletion_rests_on_the_members_of_both_groups_and_on_their_pvcs() {
    let mut cluster = keeping(1);
    cluster.take_group("a", &["data"]);
    cluster.settle();
    cluster.take_group("b", &["data"]);
    let deletion = loop {
        let Step::Write(mut writes) = cluster.step() else { panic!("nothing is deleted") };
        match writes.remove(0) {
            write if write.action == Action::Delete => break write,
            write => drop(cluster.put(&write.key, write.body)),
        }
    };
    let read = Vec::from_iter(deletion.preconditions.unwrap().iter().map(|(key, _)| key.clone()));
    assert_eq!(read, [snapshot("a-data"), snapshot("b-data"), group("b"), pvc("data"), schedule_key()]);
    assert_eq!(deletion.log_line.unwrap(), "deleted VolumeGroupSnapshot team/a, because no rule of retention keeps it");
}

#[test]
fn a_group_that_has_lost_a_member_is_no_success() {
    let mut cluster = keeping(2);
    cluster.take_group("a", BOTH);
    cluster.put(&schedule_key(), json!({"status": {"lastScheduleTime": cluster.now}}));
    cluster.pass(hours(1));
    assert_eq!(cluster.behind(), [""; 0]);
    cluster.delete(&snapshot("a-wal"));
    assert_eq!(cluster.behind(), ["NoSnapshot"]);
}
