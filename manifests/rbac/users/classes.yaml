# Classes are cluster-scoped, so no role that is bound in a namespace can grant them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snapwarden-classes
rules:
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [get, list, watch]
  - apiGroups: [groupsnapshot.storage.k8s.io]
    resources: [volumegroupsnapshotclasses]
    verbs: [get, list, watch]
  # `restore` refuses a class that would put the new volume in the place of another.
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get]
