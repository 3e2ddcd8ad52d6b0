apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Where external-snapshotter's controller runs too, so that the two share a Lease during a switch.
namespace: kube-system
resources:
  - ../rbac/controller
  - account.yaml
  - deployment.yaml
  - disruption-budget.yaml
