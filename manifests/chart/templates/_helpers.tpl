{{/* The start of every name. It leaves room for the longest suffix within a Service's 63 characters. */}}
{{- define "snapwarden.name" -}}
{{- contains "snapwarden" .Release.Name | ternary .Release.Name (printf "%s-snapwarden" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{/* The rest take a list of the top scope and a component, `controller`, `operator` or `webhook`. */}}

{{/* Empty unless the component is on. After `helm upgrade --reuse-values`, a newer component has no values at all. */}}
{{- define "snapwarden.enabled" -}}
{{- if (get (first .).Values (last .) | default dict).enabled }}true{{ end }}
{{- end }}

{{- define "snapwarden.selector" -}}
app.kubernetes.io/name: snapwarden
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "snapwarden.labels" -}}
{{ include "snapwarden.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* Ends within the labels, so that a caller can add some. */}}
{{- define "snapwarden.metadata" -}}
name: {{ include "snapwarden.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "snapwarden.labels" . | nindent 2 }}
{{- end }}

{{/* A Deployment, up to and within its only container. The caller adds the container's arguments and ports. */}}
{{- define "snapwarden.deployment" -}}
{{- $top := first . -}}
{{- $pod := $top.Values.pod -}}
{{- $own := get $top.Values (last .) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "snapwarden.metadata" . | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels:
      {{- include "snapwarden.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "snapwarden.labels" . | fromYaml) $pod.labels | toYaml | nindent 8 }}
      {{- with $pod.annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- pick $pod "priorityClassName" "nodeSelector" "tolerations" "affinity" "securityContext" | toYaml | nindent 6 }}
      {{- with $top.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "snapwarden.selector" . | nindent 14 }}
      containers:
        - name: {{ last . }}
          image: "{{ $top.Values.image.repository }}:{{ $top.Values.image.tag | default $top.Chart.AppVersion }}"
          imagePullPolicy: {{ $top.Values.image.pullPolicy }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            {{- toYaml $own.resources | nindent 12 }}
{{- end }}
