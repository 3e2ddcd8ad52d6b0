{{- /* The names differ from those in rbac/users, because Helm refuses to install over objects that kubectl applied. */ -}}
{{- if include "snapwarden.enabled" (list . "userRoles") }}
{{- range $file := list "view" "edit" "classes" "classes-binding" }}
{{- $object := $.Files.Get (printf "files/rbac/users/%s.yaml" $file) | fromYaml }}
{{- $metadata := include "snapwarden.metadata" (list $ (printf "users-%s" (trimSuffix "-binding" $file))) | fromYaml }}
{{- $_ := mergeOverwrite $object.metadata (omit $metadata "namespace") }}
{{- with $object.roleRef }}
{{- $_ := set . "name" $metadata.name }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
