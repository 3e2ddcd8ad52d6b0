# Has cert-manager issue the certificate of ../webhook, and put its CA into the CRD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - certificate.yaml
patches:
  - patch: |
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata:
        name: volumegroupsnapshotcontents.groupsnapshot.storage.k8s.io
        annotations:
          cert-manager.io/inject-ca-from: kube-system/snapwarden-webhook
