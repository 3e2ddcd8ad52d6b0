# For `--enable-distributed-snapshotting`, and for `standalone --node-deployment`, beside the process's own role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snapwarden-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
