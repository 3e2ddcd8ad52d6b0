# Puts `snapwarden standalone` in place of csi-snapshotter in a driver's controller pod, which must be the only
# Deployment or StatefulSet among your resources. It learns of the driver from the ConfigMap snapwarden-driver:
# see ../examples/driver.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ../rbac/standalone
  - bindings.yaml
components:
  - find-sidecar
patches:
  - path: remove-sidecar.yaml
    target:
      kind: Deployment|StatefulSet
  - path: add-container.yaml
    target:
      kind: Deployment|StatefulSet
replacements:
  - path: replacements.yaml
