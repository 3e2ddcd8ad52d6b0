# For `controller --enable-distributed-snapshotting` and `standalone --node-deployment`, beside their own roles.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snapwarden-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
