# Snapshots of all of an application's claims, cut at one moment.
apiVersion: groupsnapshot.storage.k8s.io/v1
kind: VolumeGroupSnapshot
metadata:
  name: database
spec:
  source:
    selector:
      matchLabels:
        app: database
