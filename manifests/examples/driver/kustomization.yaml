# A driver's own manifests, with `snapwarden standalone` in place of csi-snapshotter.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - driver.yaml
  - snapwarden-driver.yaml
components:
  - ../../standalone
images:
  - name: snapwarden
    newName: registry.example.com/snapwarden
    newTag: 0.1.0
