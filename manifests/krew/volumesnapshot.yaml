# scripts/dist fills in the words in capitals, and adds a platform for each archive.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: volumesnapshot
spec:
  version: vVERSION
  homepage: https://github.com/REPOSITORY
  shortDescription: Take, schedule, explain and restore snapshots
  description: |
    Takes CSI volume snapshots and group snapshots, says what one waits for and
    how to fix that, restores it to a new PVC, and checks a cluster's set-up.
    These work with any snapshot controller. Schedules, rollbacks and restore
    drills need snapwarden in the cluster.
  caveats: |
    krew links one program for each plugin, so create things with
      kubectl volumesnapshot create
      kubectl volumesnapshot create-group
      kubectl volumesnapshot create-schedule
    For `kubectl create volumesnapshot` and for completion, copy the other
    programs from ~/.krew/store/volumesnapshot/ to a folder on your PATH.
  platforms:
