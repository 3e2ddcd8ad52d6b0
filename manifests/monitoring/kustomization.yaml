# The PodMonitor needs the Prometheus Operator. The dashboard has the label that Grafana's sidecar looks for.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
resources:
  - pod-monitor.yaml
configMapGenerator:
  - name: snapwarden-dashboard
    files:
      - snapwarden.json=dashboard.json
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
