{{- if .Values.alerts.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "snapwarden.metadata" (list . "alerts") | nindent 2 }}
    {{- with .Values.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: snapwarden
      # The rules cover every snapwarden that Prometheus scrapes, in drivers' pods too. `max` counts a snapshot once
      # when several programs see it.
      rules:
        - alert: SnapwardenSnapshotsFailing
          expr: max by (kind) (snapwarden_snapshots{state="failed"}) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Snapshots are failing.
            description: '{{ `{{ $value }} {{ $labels.kind }}` }} objects show an error. See `kubectl volumesnapshot list -A`.'
            manual: docs/troubleshooting.md#a-snapshot-does-not-become-ready
        - alert: SnapwardenLongWait
          expr: max by (kind, reason) (snapwarden_oldest_wait_seconds) > {{ int .Values.alerts.waitSeconds }}
          labels:
            severity: warning
          annotations:
            summary: A snapshot or a rollback has waited for a long time.
            description: 'A {{ `{{ $labels.kind }} has waited {{ $value | humanizeDuration }} ({{ $labels.reason }})` }}. See `kubectl volumesnapshot why`, or a rollback''s status.'
            manual: docs/troubleshooting.md#the-waits
        - alert: SnapwardenWatchFailing
          # A replica that has given up its Lease may try again, so the gauge can drop to 0 for a moment.
          expr: max by (namespace, pod) (max_over_time(snapwarden_failing_watches[2m])) > 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: snapwarden cannot list or watch a kind that it needs.
            description: 'Pod {{ `{{ $labels.namespace }}/{{ $labels.pod }}` }} has stopped work or sees no changes. Its `/readyz` and its log say why.'
            manual: docs/install.md#roles
        - alert: SnapwardenOrphanedContents
          expr: max(snapwarden_orphaned_contents) > 0
          for: 1h
          labels:
            severity: info
          annotations:
            summary: Contents have outlived their snapshots.
            description: '{{ `{{ $value }}` }} contents have no snapshot, and may still take up storage.'
            manual: docs/troubleshooting.md#deletion
        - alert: SnapwardenRestoreDrillFailed
          # `increase` misses the first failure of a series that appears with it.
          expr: |
            increase(snapwarden_restore_drills_total{result="failed"}[1h]) > 0
            or (snapwarden_restore_drills_total{result="failed"} > 0 unless snapwarden_restore_drills_total offset 1h)
          labels:
            severity: critical
          annotations:
            summary: A snapshot could not be restored in a drill.
            description: A restore drill failed within the last hour. See `kubectl volumesnapshot list -A`.
            manual: docs/drills.md#the-result
        - alert: SnapwardenStandaloneDown
          # A workload is known by its pods' names. One whose pods are gone is remembered for an hour.
          {{- $up := `up{job=~".+-standalone", endpoint="snapwarden"}` }}
          {{- $workload := `"workload", "$1", "pod", "(.+?)(-[bcdfghjklmnpqrstvwxz2456789]{6,10})?-[a-z0-9]+"` }}
          expr: |
            max by (namespace, workload) (label_replace(max_over_time({{ $up }}[1h]), {{ $workload }}))
            unless max by (namespace, workload) (label_replace({{ $up }} == 1, {{ $workload }}))
          for: 10m
          labels:
            severity: critical
          annotations:
            summary: A driver's snapwarden standalone is down.
            description: 'No replica in {{ `{{ $labels.namespace }}/{{ $labels.workload }}` }} answers, so its driver takes and deletes no snapshots.'
            manual: docs/doctor.md
        {{- if and .Values.controller.enabled .Values.serviceMonitor.enabled }}
        - alert: SnapwardenControllerDown
          expr: absent(up{namespace="{{ .Release.Namespace }}", service="{{ include "snapwarden.name" . }}-controller"} == 1)
          for: 10m
          labels:
            severity: critical
          annotations:
            summary: No snapshot controller is running.
            description: Drivers that run a sidecar take and delete no snapshots until one is back.
            manual: docs/doctor.md
        {{- end }}
    - name: snapwarden-rollbacks
      rules:
        - alert: SnapwardenWorkloadStopped
          expr: max by (namespace, rollback) (snapwarden_rollback_stopped_workloads) > 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: A rollback has scaled a workload to zero, and it is still down.
            description: 'A pod has not stopped, or the PVCs are neither all old nor all restored. `kubectl volumesnapshot why {{ `snaprb/{{ $labels.rollback }} -n {{ $labels.namespace }}` }}` says which.'
            manual: docs/rollback.md#roll-back-a-workload
        - alert: SnapwardenWorkloadLeftStopped
          # This one also fires for a rollback that has been deleted.
          expr: |
            increase(snapwarden_workload_restarts_total{result="withheld"}[1h]) > 0
            or (snapwarden_workload_restarts_total{result="withheld"} > 0 unless snapwarden_workload_restarts_total offset 1h)
          labels:
            severity: critical
          annotations:
            summary: A rollback has left a workload at zero replicas, because its PVCs are neither all old nor all restored.
            description: '`kubectl get events -A --field-selector reason=RollbackLeftWorkloadStopped` names the workload, the PVC and the replica count.'
            manual: docs/rollback.md#roll-back-a-workload
    - name: snapwarden-schedules
      rules:
        - alert: SnapwardenCheckFailed
          expr: max by (namespace, schedule) (snapwarden_schedule_checks_failed) > 0
          labels:
            severity: critical
          annotations:
            summary: A snapshot has failed its check.
            description: '{{ `{{ $value }} PVCs or groups of the schedule {{ $labels.schedule }}` }} have failed their latest check. See `kubectl volumesnapshot list`.'
            manual: docs/inside.md#in-a-schedule
        - alert: SnapwardenScheduleBehind
          expr: max by (namespace, schedule) (snapwarden_schedule_claims_behind) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: PVCs lack the snapshot that their schedule should have taken.
            description: '{{ `{{ $value }} PVCs or groups of the schedule {{ $labels.schedule }}` }} are behind, or it selects none. Its `status.behind` says why.'
            manual: docs/schedules.md#when-a-schedule-is-behind
        - alert: SnapwardenThawOwed
          expr: min by (namespace, freeze) (snapwarden_thaw_due_timestamp_seconds) < time()
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: An application may still be frozen.
            description: 'The `after` hook of the SnapshotFreeze {{ `{{ $labels.namespace }}/{{ $labels.freeze }}` }} has not succeeded. Its `status.pods` says why.'
            manual: docs/databases.md#a-freeze-always-ends
        - alert: SnapwardenThawGivenUp
          # The SnapshotFreeze goes with the next run, so this goes by a counter.
          expr: |
            increase(snapwarden_failed_thaws_total{result="given_up"}[1h]) > 0
            or (snapwarden_failed_thaws_total{result="given_up"} > 0 unless snapwarden_failed_thaws_total offset 1h)
          labels:
            severity: critical
          annotations:
            summary: An application may still be frozen, and nothing will thaw it.
            description: 'An `after` hook was given up. `kubectl get events -A --field-selector reason=ThawGivenUp` names the pod and the cause.'
            manual: docs/databases.md#a-freeze-always-ends
        - alert: SnapwardenScheduleNotRunning
          expr: |
            max by (namespace, schedule) (snapwarden_schedule_ready) == 0
            or max by (namespace, schedule) (snapwarden_schedule_next_run_timestamp_seconds) < time()
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: A schedule takes no snapshots.
            description: 'The schedule {{ `{{ $labels.schedule }}` }} is not Ready, or its run has not started. See `kubectl describe` and the operator''s log.'
            manual: docs/schedules.md#when-a-schedule-is-behind
        - alert: SnapwardenLastSuccessTooOld
          # A weekly schedule is in order for as long as its latest run has succeeded and its next is still to come.
          expr: |
            time() - max by (namespace, schedule) (snapwarden_schedule_last_success_timestamp_seconds > 0) > {{ int .Values.alerts.lastSuccessSeconds }}
            unless max by (namespace, schedule) (
              snapwarden_schedule_last_success_timestamp_seconds >= snapwarden_schedule_last_run_timestamp_seconds
              and snapwarden_schedule_next_run_timestamp_seconds > time()
            )
          for: 1h
          labels:
            severity: critical
          annotations:
            summary: The newest snapshot of a scheduled PVC is too old.
            description: 'A PVC of the schedule {{ `{{ $labels.schedule }} has had no snapshot for {{ $value | humanizeDuration }}` }}. See `kubectl volumesnapshot status`.'
            manual: docs/schedules.md#when-a-schedule-is-behind
        - alert: SnapwardenRollbackFailed
          expr: |
            increase(snapwarden_rollbacks_total{result="failed"}[1h]) > 0
            or (snapwarden_rollbacks_total{result="failed"} > 0 unless snapwarden_rollbacks_total offset 1h)
          labels:
            severity: warning
          annotations:
            summary: A rollback has failed.
            description: A rollback failed within the last hour. See `kubectl get snapshotrollbacks -A`.
            manual: docs/rollback.md
        {{- if and .Values.serviceMonitor.enabled (include "snapwarden.enabled" (list . "operator")) }}
        - alert: SnapwardenOperatorDown
          expr: absent(up{namespace="{{ .Release.Namespace }}", service="{{ include "snapwarden.name" . }}-operator"} == 1)
          for: 10m
          labels:
            severity: critical
          annotations:
            summary: No snapwarden operator is running.
            description: No schedule takes or prunes snapshots until one is back.
            manual: docs/doctor.md
        {{- end }}
{{- end }}
