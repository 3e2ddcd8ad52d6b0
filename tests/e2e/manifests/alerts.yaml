# For `promtool test rules`. Each alert has a series that must fire it, and one that comes close and must not.
rule_files: [rules.json]
evaluation_interval: 1m
tests:
  - name: failures that last, counted once however many programs see them
    interval: 1m
    input_series:
      - {series: 'snapwarden_snapshots{kind="VolumeSnapshot", state="failed", pod="a"}', values: 2x30}
      - {series: 'snapwarden_snapshots{kind="VolumeSnapshot", state="failed", pod="b"}', values: 2x30}
      - {series: 'snapwarden_snapshots{kind="VolumeGroupSnapshot", state="failed"}', values: 1x10 0x20}
      - {series: 'snapwarden_snapshots{kind="VolumeGroupSnapshot", state="ready"}', values: 9x30}
    alert_rule_test:
      - {alertname: SnapwardenSnapshotsFailing, eval_time: 14m}
      - alertname: SnapwardenSnapshotsFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {kind: VolumeSnapshot, severity: warning}
            exp_annotations:
              summary: Snapshots are failing.
              description: 2 VolumeSnapshot objects show an error. See `kubectl volumesnapshot list -A`.
              manual: docs/troubleshooting.md#a-snapshot-does-not-become-ready

  - name: a wait of over half an hour
    interval: 1m
    input_series:
      - {series: 'snapwarden_oldest_wait_seconds{kind="VolumeSnapshot", reason="Cut"}', values: 0+60x40}
      - {series: 'snapwarden_oldest_wait_seconds{kind="VolumeSnapshot", reason="Readiness"}', values: 1700x40}
    promql_expr_test:
      - {expr: &long 'count by (reason) (ALERTS{alertname="SnapwardenLongWait", alertstate="firing"})', eval_time: 29m}
      - {expr: *long, eval_time: 32m, exp_samples: [{labels: '{reason="Cut"}', value: 1}]}

  - name: a watch that keeps failing, although its gauge drops for a moment
    interval: 1m
    input_series:
      - {series: 'snapwarden_failing_watches{pod="failing"}', values: 1 1 1 0 1 1 1 1}
      - {series: 'snapwarden_failing_watches{pod="recovered"}', values: 1 0x7}
    promql_expr_test:
      - {expr: &watch 'count by (pod) (ALERTS{alertname="SnapwardenWatchFailing", alertstate="firing"})', eval_time: 4m}
      - {expr: *watch, eval_time: 6m, exp_samples: [{labels: '{pod="failing"}', value: 1}]}

  - name: contents that stay orphaned
    interval: 1m
    input_series:
      - {series: snapwarden_orphaned_contents, values: 1x65 0x5}
    promql_expr_test:
      - {expr: &orphans 'count(ALERTS{alertname="SnapwardenOrphanedContents", alertstate="firing"})', eval_time: 59m}
      - {expr: *orphans, eval_time: 61m, exp_samples: [{labels: "{}", value: 1}]}
      - {expr: *orphans, eval_time: 68m}

  - name: a failed drill, for an hour, also if the first scrape already has it
    interval: 1m
    input_series:
      - {series: 'snapwarden_restore_drills_total{pod="old", result="failed"}', values: 0x70 1x80}
      - {series: 'snapwarden_restore_drills_total{pod="new", result="failed"}', values: _x70 1x80}
      - {series: 'snapwarden_restore_drills_total{pod="skips", result="failed"}', values: 0x150}
      - {series: 'snapwarden_restore_drills_total{pod="skips", result="skipped"}', values: 0+1x150}
    promql_expr_test:
      - {expr: &drill 'count by (pod) (ALERTS{alertname="SnapwardenRestoreDrillFailed", alertstate="firing"})', eval_time: 65m}
      - {expr: *drill, eval_time: 75m, exp_samples: [{labels: '{pod="old"}', value: 1}, {labels: '{pod="new"}', value: 1}]}
      - {expr: *drill, eval_time: 140m}

  - name: a failed check, until a later one has passed
    interval: 1m
    input_series:
      - {series: 'snapwarden_schedule_checks_failed{namespace="shop", schedule="nightly"}', values: 0x5 1x5 0x5}
    promql_expr_test:
      - {expr: &check 'count(ALERTS{alertname="SnapwardenCheckFailed", alertstate="firing"})', eval_time: 4m}
      - {expr: *check, eval_time: 8m, exp_samples: [{labels: "{}", value: 1}]}
      - {expr: *check, eval_time: 14m}

  - name: a program with no replica up
    interval: 1m
    input_series:
      - {series: 'up{namespace="kube-system", service="backup-snapwarden-controller", pod="a"}', values: 0x40}
      - {series: 'up{namespace="kube-system", service="backup-snapwarden-controller", pod="b"}', values: 1x20 0x20}
      - {series: 'up{namespace="kube-system", service="backup-snapwarden-operator"}', values: _x20 1x20}
    promql_expr_test:
      - expr: &down count by (alertname) (ALERTS{alertname=~".*(Controller|Operator)Down", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="SnapwardenOperatorDown"}', value: 1}]
      - {expr: *down, eval_time: 25m}
      - {expr: *down, eval_time: 35m, exp_samples: [{labels: '{alertname="SnapwardenControllerDown"}', value: 1}]}

  - name: a workload that stays down, and one that a deleted rollback has left down
    interval: 1m
    input_series:
      - {series: 'snapwarden_rollback_stopped_workloads{namespace="shop", rollback="stuck"}', values: 1x10}
      - {series: 'snapwarden_rollback_stopped_workloads{namespace="shop", rollback="slow"}', values: 1x3 0x7}
      - {series: 'snapwarden_workload_restarts_total{pod="left", result="withheld"}', values: 0x5 1x5}
      - {series: 'snapwarden_workload_restarts_total{pod="fine", result="withheld"}', values: 0x10}
      - {series: 'snapwarden_workload_restarts_total{pod="fine", result="started"}', values: 0+1x10}
    promql_expr_test:
      - {expr: &stuck 'count by (rollback) (ALERTS{alertname="SnapwardenWorkloadStopped", alertstate="firing"})', eval_time: 4m}
      - {expr: *stuck, eval_time: 6m, exp_samples: [{labels: '{rollback="stuck"}', value: 1}]}
      - {expr: &left 'count by (pod) (ALERTS{alertname="SnapwardenWorkloadLeftStopped", alertstate="firing"})', eval_time: 4m}
      - {expr: *left, eval_time: 7m, exp_samples: [{labels: '{pod="left"}', value: 1}]}

  - name: a thaw that stays owed, but not a long freeze within its timeout
    interval: 1m
    input_series:
      - {series: 'snapwarden_thaw_due_timestamp_seconds{namespace="shop", freeze="owed"}', values: 30x10}
      - {series: 'snapwarden_thaw_due_timestamp_seconds{namespace="shop", freeze="long"}', values: 600x10}
    promql_expr_test:
      - {expr: &owed 'count by (freeze) (ALERTS{alertname="SnapwardenThawOwed", alertstate="firing"})', eval_time: 1m}
      - {expr: *owed, eval_time: 3m, exp_samples: [{labels: '{freeze="owed"}', value: 1}]}

  - name: a thaw that is given up, for an hour, also before the first scrape
    interval: 1m
    input_series:
      - {series: 'snapwarden_failed_thaws_total{pod="old", result="given_up"}', values: 0x5 1x80}
      - {series: 'snapwarden_failed_thaws_total{pod="new", result="given_up"}', values: _x6 1x80}
      - {series: 'snapwarden_failed_thaws_total{pod="fine", result="given_up"}', values: 0x86}
    promql_expr_test:
      - {expr: &given_up 'count by (pod) (ALERTS{alertname="SnapwardenThawGivenUp", alertstate="firing"})', eval_time: 4m}
      - {expr: *given_up, eval_time: 8m, exp_samples: [{labels: '{pod="old"}', value: 1}, {labels: '{pod="new"}', value: 1}]}
      - {expr: *given_up, eval_time: 75m}

  - name: PVCs that stay behind
    interval: 1m
    input_series:
      - {series: 'snapwarden_schedule_claims_behind{namespace="shop", schedule="behind"}', values: 3x20}
      - {series: 'snapwarden_schedule_claims_behind{namespace="shop", schedule="caught-up"}', values: 3x10 0x10}
    promql_expr_test:
      - {expr: &behind 'count by (schedule) (ALERTS{alertname="SnapwardenScheduleBehind", alertstate="firing"})', eval_time: 14m}
      - {expr: *behind, eval_time: 16m, exp_samples: [{labels: '{schedule="behind"}', value: 1}]}

  - name: a schedule that is not ready or is overdue, but not one that is suspended
    interval: 1m
    input_series:
      - {series: 'snapwarden_schedule_ready{schedule="invalid"}', values: 0x20}
      - {series: 'snapwarden_schedule_ready{schedule="suspended"}', values: 1x20}
      - {series: 'snapwarden_schedule_ready{schedule="overdue"}', values: 1x20}
      - {series: 'snapwarden_schedule_next_run_timestamp_seconds{schedule="overdue"}', values: 60x20}
      - {series: 'snapwarden_schedule_ready{schedule="on-time"}', values: 1x20}
      - {series: 'snapwarden_schedule_next_run_timestamp_seconds{schedule="on-time"}', values: 300x6 86400x14}
    promql_expr_test:
      - {expr: &stopped 'count by (schedule) (ALERTS{alertname="SnapwardenScheduleNotRunning", alertstate="firing"})', eval_time: 14m}
      - expr: *stopped
        eval_time: 19m
        exp_samples: [{labels: '{schedule="invalid"}', value: 1}, {labels: '{schedule="overdue"}', value: 1}]

  - name: a standalone with no replica up or left, beside another driver's that has one
    interval: 1m
    input_series:
      - {series: 'up{namespace="csi", job="a/b-standalone", endpoint="snapwarden", pod="disk-7d9c5b8f6d-x2k4q"}', values: 0x30}
      - {series: 'up{namespace="csi", job="a/b-standalone", endpoint="snapwarden", pod="gone-0"}', values: 1 1 stale}
      - {series: 'up{namespace="csi", job="a/b-standalone", endpoint="snapwarden", pod="file-5c8d7f9b4-m7p2w"}', values: 1 1 stale}
      - {series: 'up{namespace="csi", job="a/b-standalone", endpoint="snapwarden", pod="file-6f4b9c7d58-z8n5r"}', values: _ _ 1x30}
    promql_expr_test:
      - {expr: &standalone 'count by (workload) (ALERTS{alertname="SnapwardenStandaloneDown", alertstate="firing"})', eval_time: 9m}
      - {expr: *standalone, eval_time: 15m, exp_samples: [{labels: '{workload="disk"}', value: 1}, {labels: '{workload="gone"}', value: 1}]}

  - name: a last success of over 26 hours ago, unless the schedule runs that seldom
    interval: 5m
    input_series:
      - {series: 'snapwarden_schedule_last_success_timestamp_seconds{schedule="failing"}', values: 60x340}
      - {series: 'snapwarden_schedule_last_run_timestamp_seconds{schedule="failing"}', values: 86460x340}
      - {series: 'snapwarden_schedule_next_run_timestamp_seconds{schedule="failing"}', values: 172860x340}
      - {series: 'snapwarden_schedule_last_success_timestamp_seconds{schedule="suspended"}', values: 60x340}
      - {series: 'snapwarden_schedule_last_run_timestamp_seconds{schedule="suspended"}', values: 60x340}
      - {series: 'snapwarden_schedule_last_success_timestamp_seconds{schedule="weekly"}', values: 60x340}
      - {series: 'snapwarden_schedule_last_run_timestamp_seconds{schedule="weekly"}', values: 60x340}
      - {series: 'snapwarden_schedule_next_run_timestamp_seconds{schedule="weekly"}', values: 604860x340}
      - {series: 'snapwarden_schedule_last_success_timestamp_seconds{schedule="new"}', values: 0x340}
    promql_expr_test:
      - {expr: &old 'count by (schedule) (ALERTS{alertname="SnapwardenLastSuccessTooOld", alertstate="firing"})', eval_time: 26h30m}
      - {expr: *old, eval_time: 27h30m, exp_samples: [{labels: '{schedule="failing"}', value: 1}, {labels: '{schedule="suspended"}', value: 1}]}

  - name: a failed rollback, for an hour
    interval: 1m
    input_series:
      - {series: 'snapwarden_rollbacks_total{result="failed"}', values: 0x70 1x80}
      - {series: 'snapwarden_rollbacks_total{result="succeeded"}', values: 0+1x150}
    promql_expr_test:
      - {expr: &rollback 'count(ALERTS{alertname="SnapwardenRollbackFailed", alertstate="firing"})', eval_time: 65m}
      - {expr: *rollback, eval_time: 75m, exp_samples: [{labels: "{}", value: 1}]}
      - {expr: *rollback, eval_time: 140m}
