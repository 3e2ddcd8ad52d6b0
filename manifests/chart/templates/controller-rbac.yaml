{{- if .Values.controller.enabled }}
{{- $controller := list . "controller" }}
{{- $account := printf "%s-controller" (include "snapwarden.name" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "snapwarden.metadata" $controller | nindent 2 }}
{{- $cluster := .Files.Get "files/rbac/controller/cluster-role.yaml" | fromYaml }}
{{- if .Values.controller.distributedSnapshotting }}
{{- $_ := set $cluster "rules" (concat $cluster.rules (.Files.Get "files/rbac/nodes/cluster-role.yaml" | fromYaml).rules) }}
{{- end }}
{{- range $role := list $cluster (.Files.Get "files/rbac/controller/election-role.yaml" | fromYaml) }}
{{- $metadata := include "snapwarden.metadata" $controller | fromYaml }}
{{- if eq $role.kind "ClusterRole" }}
{{- $_ := unset $metadata "namespace" }}
{{- end }}
---
{{ set $role "metadata" $metadata | toYaml }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role.kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $role.kind }}
  name: {{ $metadata.name }}
subjects:
  - kind: ServiceAccount
    namespace: {{ $.Release.Namespace | quote }}
    name: {{ $account }}
{{- end }}
{{- end }}
