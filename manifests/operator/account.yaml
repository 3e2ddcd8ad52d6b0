apiVersion: v1
kind: ServiceAccount
metadata:
  name: snapwarden-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: snapwarden-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: snapwarden-operator
subjects:
  - kind: ServiceAccount
    name: snapwarden-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: snapwarden-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: snapwarden-operator
subjects:
  - kind: ServiceAccount
    name: snapwarden-operator
