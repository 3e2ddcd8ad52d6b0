# A snapshot that the storage already has. The two objects name each other.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotContent
metadata:
  name: imported
spec:
  driver: disk.example.com
  deletionPolicy: Retain
  source:
    snapshotHandle: snap-0123
  volumeSnapshotRef:
    namespace: default
    name: imported
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata:
  name: imported
  namespace: default
spec:
  source:
    volumeSnapshotContentName: imported
