apiVersion: v1
kind: ServiceAccount
metadata:
  name: snapwarden-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: snapwarden-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: snapwarden-controller
subjects:
  - kind: ServiceAccount
    name: snapwarden-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: snapwarden-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: snapwarden-controller
subjects:
  - kind: ServiceAccount
    name: snapwarden-controller
