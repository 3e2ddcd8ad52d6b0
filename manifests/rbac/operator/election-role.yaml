# For --leader-election.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: snapwarden-operator
rules:
  # RBAC cannot limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [snapwarden-operator]
    verbs: [get, update]
