{{- if include "snapwarden.enabled" (list . "dashboard") }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "snapwarden.metadata" (list . "dashboard") | nindent 2 }}
    {{- .Values.dashboard.labels | default (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  snapwarden.json: |
    {{- .Files.Get "files/monitoring/dashboard.json" | nindent 4 }}
{{- end }}
