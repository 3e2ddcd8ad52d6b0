//! What a large prune costs.

use jiff::SignedDuration;
use snapwarden_model::{Family, Key};

use super::cluster::{Cluster, time_of};
use super::*;

const MINUTE: SignedDuration = SignedDuration::from_mins(1);

/// `count` ready snapshots of one PVC, of which the schedule keeps `kept`.
fn with_snapshots(count: i32, kept: i32, schedule: &str) -> Cluster {
    let spec = json!({"schedule": schedule, "retention": {"last": kept}});
    let mut cluster = Cluster::new(fastrand::Rng::with_seed(0), spec);
    for age in 1..=count {
        let annotations = json!({"snapwarden.io/scheduled-for": cluster.now - MINUTE * age});
        let snapshot = json!({
            "metadata": {"labels": {"snapwarden.io/schedule": "nightly"}, "annotations": annotations},
            "spec": {"source": {"persistentVolumeClaimName": "data"}},
            "status": {"readyToUse": true},
        });
        cluster.put(&Key::snapshot(Family::Single, "team", format!("old-{age}")), snapshot);
    }
    cluster
}

#[test]
fn a_prune_reads_each_kept_snapshot_once_however_many_steps_it_takes() {
    for (count, kept) in [(1000, 750), (400, 50)] {
        let mut cluster = with_snapshots(count, kept, "@yearly");
        cluster.pass(MINUTE);
        assert_eq!([cluster.pruned, cluster.snapshot_reads].map(|it| it as i32), [count - kept, kept]);
    }
}

#[test]
fn a_run_that_falls_due_during_a_prune_goes_first_and_costs_it_no_read() {
    let mut cluster = with_snapshots(400, 300, "@hourly");
    cluster.latency = SignedDuration::from_secs(1);
    cluster.pass(MINUTE * 60 - SignedDuration::from_secs(10));
    let due = time("2027-01-01T01:00:00Z");
    let made = cluster.snapshots_of("data").find(|it| time_of(it) == due).unwrap();
    let delay = time(made["metadata"]["creationTimestamp"].as_str().unwrap()).duration_since(due);
    assert!(delay <= cluster.latency * 3, "{delay:#}");
    assert_eq!((cluster.pruned, cluster.snapshot_reads), (100, 300));
}
