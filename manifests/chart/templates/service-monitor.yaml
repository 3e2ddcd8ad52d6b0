{{- range $component := list "controller" "operator" }}
{{- if and $.Values.serviceMonitor.enabled (include "snapwarden.enabled" (list $ $component)) }}
{{- $scope := list $ $component }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "snapwarden.metadata" $scope | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "snapwarden.selector" $scope | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "snapwarden.metadata" $scope | nindent 2 }}
    {{- with $.Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "snapwarden.selector" $scope | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ $.Values.serviceMonitor.interval }}
      {{- if eq $component "operator" }}
      # Keeps the schedule's namespace in the label `namespace`, where Prometheus would put the pod's.
      honorLabels: true
      {{- end }}
{{- end }}
{{- end }}
