# Finds `snapwarden standalone` in every driver's pod, by the label and the port that ../standalone gives it.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: snapwarden-standalone
spec:
  namespaceSelector:
    any: true
  selector:
    matchLabels:
      snapwarden.io/standalone: "true"
  podMetricsEndpoints:
    - port: snapwarden
      interval: 30s
