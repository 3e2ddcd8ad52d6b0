{{- /* Templates, because Helm neither upgrades nor fills in what is in a chart's crds folder. */ -}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- /* Deleting a CRD deletes every object of its kind. */}}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- if and $.Values.webhook.enabled (eq $crd.spec.names.kind "VolumeGroupSnapshotContent") }}
{{- $crd = merge $crd (include "snapwarden.conversion" $ | fromYaml) }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
