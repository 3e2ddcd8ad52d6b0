# What the operator needs for checks, hooks and restarts. It is bound to nobody until an administrator binds it.
# RBAC lets nobody grant a right that they lack, so `admin` must hold every right here.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snapwarden-workloads
rules:
  # Checks.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, create]
  # A check's pod has a scheduling gate to lift, and with WaitForFirstConsumer a second pod gets its copies bound.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, create, patch]
  - apiGroups: [apps]
    resources: [statefulsets, deployments]
    verbs: [get, list]
  # Hooks. Over WebSocket, exec is a GET.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # Rollbacks with restartWorkloads.
  - apiGroups: [apps]
    resources: [statefulsets/scale, deployments/scale]
    verbs: [get, patch]
  # A StatefulSet at zero replicas does not delete its pods while several of them are not ready.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
