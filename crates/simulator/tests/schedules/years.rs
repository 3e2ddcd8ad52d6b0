//! Years in the life of a schedule, with failures of the storage, the API server and the operator.

use jiff::SignedDuration;
use snapwarden_model::Key;

use super::cluster::{CLAIMS, Cluster, SNAPSHOT, is_ready, schedule_key, time_of};
use super::*;

/// Longer than the longest back-off and the spread.
const A_WHILE: SignedDuration = SignedDuration::from_mins(11);

#[derive(Clone, Copy, PartialEq)]
enum Storage {
    Works,
    Fails,
    Hangs,
}

fn snapshots(cluster: &Cluster, wanted: impl Fn(&Value) -> bool) -> Vec<Key> {
    let found = cluster.objects.iter().filter(|(key, object)| key.kind == SNAPSHOT && wanted(object));
    found.map(|(key, _)| key.clone()).collect()
}

/// Plays the snapshot controller.
fn take_snapshots(cluster: &mut Cluster, storage: Storage) {
    let status = match storage {
        Storage::Works => json!({"readyToUse": true, "creationTime": cluster.now, "error": null}),
        Storage::Fails => json!({"readyToUse": false, "error": {"message": "bad disk", "time": cluster.now}}),
        Storage::Hangs => return,
    };
    for key in snapshots(cluster, |it| !is_ready(it)) {
        cluster.put(&key, json!({"status": status}));
    }
}

fn play_the_user(cluster: &mut Cluster) {
    let ready = snapshots(cluster, is_ready);
    let pinned = snapshots(cluster, |it| it["metadata"]["labels"]["snapwarden.io/keep"].is_string());
    let pin = |value: Value| json!({"metadata": {"labels": {"snapwarden.io/keep": value}}});
    let random = &mut cluster.random;
    let (key, patch) = match (random.u8(..12), random.choice(&ready), pinned.first()) {
        (0 | 1, Some(key), _) => return drop(cluster.delete(key)),
        (2, Some(key), _) => (key.clone(), pin("true".into())),
        (3 | 4, _, Some(key)) => (key.clone(), pin(Value::Null)),
        (5, ..) => (schedule_key(), json!({"spec": {"retention": any_retention(random, 4)}})),
        (6, ..) => (schedule_key(), json!({"spec": {"suspend": true}})),
        _ => return,
    };
    cluster.put(&key, patch);
}

/// Ends every fault, and checks that the schedule recovers by its next run.
fn recover(cluster: &mut Cluster) {
    (cluster.fault_rate, cluster.is_lagging, cluster.is_quota_full) = (0.0, false, false);
    cluster.put(&schedule_key(), json!({"spec": {"suspend": false}}));
    take_snapshots(cluster, Storage::Works);
    let due = cluster.spec().timetable.next_after(cluster.now).unwrap();
    cluster.pass(due.duration_since(cluster.now));
    cluster.pass(A_WHILE);
    cluster.pass(A_WHILE);
    take_snapshots(cluster, Storage::Works);
    cluster.pass(A_WHILE);
    for pvc in CLAIMS {
        assert_eq!(cluster.snapshots_of(pvc).filter(|it| is_ready(it)).map(time_of).max(), Some(due), "{pvc}");
        assert!(cluster.expired(pvc).is_empty(), "{due}: {pvc} is not pruned");
    }
    let status = &cluster.objects[&schedule_key()]["status"];
    assert!(status["lastSuccessfulTime"] == json!(due) && status["behindCount"] == 0, "{due}: {status}");

    let requests = cluster.requests;
    cluster.restart();
    cluster.pass(A_WHILE);
    assert_eq!(cluster.requests, requests, "{due}: there is nothing to ask between runs");
}

fn live_for_years(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (schedule, zone) = (random.choice(["30 2 * * *", "@daily", "15 */6 * * *"]), random.choice(ZONES));
    let (retention, deadline) = (any_retention(&mut random, 4), random.choice(["24h", "14d"]));
    let spec =
        json!({"schedule": schedule, "timeZone": zone, "spread": "10m", "deadline": deadline, "retention": retention});
    println!("seed {seed}: {spec}");
    let mut cluster = Cluster::new(random, spec);
    while cluster.now < time("2030-01-01T00:00:00Z") {
        let random = &mut cluster.random;
        let storage = random.choice([Storage::Works, Storage::Works, Storage::Fails, Storage::Hangs]).unwrap();
        (cluster.fault_rate, cluster.is_quota_full) = (random.choice([0.0, 0.1, 0.3]).unwrap(), random.u8(..6) == 0);
        for _ in 0..cluster.random.u8(1..16) {
            cluster.is_lagging = false;
            take_snapshots(&mut cluster, storage);
            // The watches may stall just after the operator has seen a reason to prune, and before the user acts.
            if cluster.random.bool() {
                cluster.deliver();
                cluster.is_lagging = true;
            }
            play_the_user(&mut cluster);
            let hours = cluster.random.choice([1, 7, 24, 24, 24, 100, 1000]).unwrap();
            let minutes = cluster.random.i64(1..=hours * 60);
            cluster.pass(SignedDuration::from_mins(minutes));
            cluster.pass(A_WHILE);
            for pvc in CLAIMS {
                let unready = cluster.snapshots_of(pvc).filter(|it| !is_ready(it)).count();
                assert!(unready <= 2, "{}: {pvc} has {unready} unready snapshots", cluster.now);
            }
        }
        recover(&mut cluster);
    }
    assert!(cluster.created.len() > 100 && cluster.pruned > 20, "{} pruned", cluster.pruned);
}

#[test]
fn nothing_is_doubled_or_wrongly_deleted_in_years_of_failures() {
    let seeds = std::env::var("SCHEDULE_SEEDS").map_or(8, |count| count.parse().unwrap());
    (0..seeds).for_each(live_for_years);
}

#[test]
fn a_year_without_failures_has_one_run_each_day() {
    let spec = json!({"schedule": "30 2 * * *", "timeZone": "Europe/Berlin", "retention": {"daily": 3, "monthly": 3}});
    let mut cluster = Cluster::new(fastrand::Rng::with_seed(0), spec);
    for _ in 0..365 * 2 {
        cluster.pass(SignedDuration::from_hours(12));
        take_snapshots(&mut cluster, Storage::Works);
    }
    cluster.pass(A_WHILE);
    let kept = Vec::from_iter(cluster.snapshots_of("data").map(|it| time_of(it).strftime("%m-%d %H:%M").to_string()));
    assert_eq!(kept, ["10-31 00:30", "11-30 01:30", "12-29 01:30", "12-30 01:30", "12-31 01:30"]);
    assert_eq!((cluster.created.len(), cluster.pruned), (365 * CLAIMS.len(), 360 * CLAIMS.len()));
}

#[test]
fn snapshots_that_turn_unready_long_after_their_cut_get_a_whole_deadline_to_recover() {
    let mut cluster = Cluster::new(fastrand::Rng::with_seed(0), json!({"schedule": "@daily", "deadline": "2d"}));
    for _ in 0..4 {
        cluster.pass(SignedDuration::from_hours(3 * 24));
        take_snapshots(&mut cluster, Storage::Works);
    }
    let (old, failed) = (snapshots(&cluster, is_ready), cluster.now + SignedDuration::from_hours(3 * 24));
    for key in &old {
        cluster.put(key, json!({"status": {"readyToUse": false, "error": {"message": "no content", "time": failed}}}));
    }
    cluster.pass(SignedDuration::from_hours(4 * 24));
    assert!(old.iter().all(|key| cluster.objects.contains_key(key)));
    assert_eq!(cluster.created.len(), 5 * CLAIMS.len());
    cluster.pass(SignedDuration::from_hours(24));
    assert!(!old.iter().any(|key| cluster.objects.contains_key(key)));
}
