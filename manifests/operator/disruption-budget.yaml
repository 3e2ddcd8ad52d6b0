apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: snapwarden-operator
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: snapwarden
      app.kubernetes.io/component: operator
