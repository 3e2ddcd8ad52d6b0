# What a cluster needs once, if its drivers run a sidecar: the CRDs, the controller and the users' roles.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds
  - controller
  - rbac/users
