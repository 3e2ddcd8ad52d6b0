# What `snapwarden operator` asks of the API server. It needs no right to contents or Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snapwarden-operator
rules:
  - apiGroups: [snapwarden.io]
    resources: [snapshotschedules, clustersnapshotschedules]
    verbs: [get, list, watch]
  - apiGroups: [snapwarden.io]
    resources: [snapshotschedules/status, clustersnapshotschedules/status]
    verbs: [patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [groupsnapshot.storage.k8s.io]
    resources: [volumegroupsnapshots]
    verbs: [get, list, watch, create, delete]
  # Classes and PVs tell which PVCs can have snapshots.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [list, watch]
  - apiGroups: [groupsnapshot.storage.k8s.io]
    resources: [volumegroupsnapshotclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list, watch]
  # get confirms that a PVC is gone before afterClaimGone deletes its snapshots.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch]
  # For the namespaceSelector of a ClusterSnapshotSchedule.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
