{{- if include "snapwarden.enabled" (list . "podMonitor") }}
{{- $monitor := .Files.Get "files/monitoring/pod-monitor.yaml" | fromYaml }}
{{- with .Values.podMonitor.interval }}
{{- $_ := set (first $monitor.spec.podMetricsEndpoints) "interval" . }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "snapwarden.metadata" (list . "standalone") | nindent 2 }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- toYaml $monitor.spec | nindent 2 }}
{{- end }}
