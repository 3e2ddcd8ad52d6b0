{{- if and .Values.controller.enabled .Values.serviceMonitor.enabled }}
{{- $controller := list . "controller" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "snapwarden.metadata" $controller | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "snapwarden.selector" $controller | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "snapwarden.metadata" $controller | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "snapwarden.selector" $controller | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
