# What the users of a namespace may do with snapshots.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - view.yaml
  - edit.yaml
  - classes.yaml
  - classes-binding.yaml
