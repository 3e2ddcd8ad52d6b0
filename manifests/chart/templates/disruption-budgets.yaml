{{- range $component := list "controller" "operator" "webhook" }}
{{- if and $.Values.disruptionBudget.enabled (include "snapwarden.enabled" (list $ $component)) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "snapwarden.metadata" (list $ $component) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "snapwarden.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
