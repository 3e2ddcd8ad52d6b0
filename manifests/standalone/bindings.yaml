# Words in capitals are filled in by replacements.yaml. Several drivers share the roles, and each has its own bindings.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: snapwarden-standalone:NAMESPACE:ACCOUNT
  labels:
    app.kubernetes.io/name: snapwarden
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: snapwarden-standalone
subjects:
  - kind: ServiceAccount
    namespace: NAMESPACE
    name: ACCOUNT
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: snapwarden-standalone:NAMESPACE:ACCOUNT
  labels:
    app.kubernetes.io/name: snapwarden
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: snapwarden-standalone
subjects:
  - kind: ServiceAccount
    namespace: NAMESPACE
    name: ACCOUNT
