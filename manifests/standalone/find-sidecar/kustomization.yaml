# A patch can remove a container only by its name, and drivers give the sidecar many names. So this finds the sidecar by
# its image, and renames it to what ../remove-sidecar.yaml removes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - name.yaml
replacements:
  - source: {kind: ConfigMap, name: snapwarden-sidecar, fieldPath: data.name}
    targets:
      # The regular expression looks at the last part of the image's path. In a pod without a sidecar, `create` adds a
      # container for the patch to remove, with the expression as its image. kustomize goes on adding until one
      # matches, so the expression must match its own text: that is why its slash is written \x2f.
      - select: {kind: Deployment}
        fieldPaths: ['spec.template.spec.containers.[image=(csi-snapshotter|csi-external-snapshotter)[^\x2f]*$].name']
        options: {create: true}
      - select: {kind: StatefulSet}
        fieldPaths: ['spec.template.spec.containers.[image=(csi-snapshotter|csi-external-snapshotter)[^\x2f]*$].name']
        options: {create: true}
