{{- /* Templates, because Helm neither upgrades nor fills in what is in a chart's crds folder. */ -}}
{{- if .Values.crds.install }}
{{- $folders := empty (include "snapwarden.enabled" (list . "operator")) | ternary "crds" "{crds,operator-crds}" }}
{{- range $path, $_ := .Files.Glob (printf "files/%s/*.yaml" $folders) }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- /* Deleting a CRD deletes every object of its kind. */}}
{{- $_ := merge $crd.metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- if and $.Values.webhook.enabled (eq $crd.spec.names.kind "VolumeGroupSnapshotContent") }}
{{- $crd = merge $crd (include "snapwarden.conversion" $ | fromYaml) }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
