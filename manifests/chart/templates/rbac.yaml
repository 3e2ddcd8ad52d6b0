{{- range $component := list "controller" "operator" }}
{{- if include "snapwarden.enabled" (list $ $component) }}
{{- $scope := list $ $component }}
{{- $account := printf "%s-%s" (include "snapwarden.name" $) $component }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "snapwarden.metadata" $scope | nindent 2 }}
{{- $cluster := $.Files.Get (printf "files/rbac/%s/cluster-role.yaml" $component) | fromYaml }}
{{- if (get $.Values $component).distributedSnapshotting }}
{{- $_ := set $cluster "rules" (concat $cluster.rules ($.Files.Get "files/rbac/nodes/cluster-role.yaml" | fromYaml).rules) }}
{{- end }}
{{- range $role := list $cluster ($.Files.Get (printf "files/rbac/%s/election-role.yaml" $component) | fromYaml) }}
{{- $metadata := include "snapwarden.metadata" $scope | fromYaml }}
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
{{- end }}
