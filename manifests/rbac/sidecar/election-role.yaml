# For --leader-election, in the driver's namespace. The Lease's name depends on the driver.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: snapwarden-sidecar
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
