# The default classes of one driver. A snapshot that names no class gets the one of its volume's driver.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: disk
  annotations:
    snapshot.storage.kubernetes.io/is-default-class: "true"
driver: disk.example.com
deletionPolicy: Delete
---
apiVersion: groupsnapshot.storage.k8s.io/v1
kind: VolumeGroupSnapshotClass
metadata:
  name: disk
  annotations:
    groupsnapshot.storage.kubernetes.io/is-default-class: "true"
driver: disk.example.com
deletionPolicy: Delete
