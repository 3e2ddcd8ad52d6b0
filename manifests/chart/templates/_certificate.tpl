{{- define "snapwarden.webhookHost" -}}
{{ include "snapwarden.name" . }}-webhook.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "snapwarden.webhookSecret" -}}
{{- if eq .Values.webhook.tls.source "secret" -}}
{{ required "webhook.tls.secretName is needed with the source `secret`" .Values.webhook.tls.secretName }}
{{- else -}}
{{ include "snapwarden.name" . }}-webhook-tls
{{- end -}}
{{- end }}

{{/*
The data of the Secret that Helm makes, as YAML. An upgrade keeps the cluster's. A new one is noted in the values,
because the Secret and the CRD are separate templates and must get the same CA.
*/}}
{{- define "snapwarden.helmCertificate" -}}
{{- $tls := .Values.webhook.tls -}}
{{- if not $tls.made -}}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace (include "snapwarden.webhookSecret" .)).data -}}
  {{- if not $data -}}
    {{- $ca := genCA "snapwarden-webhook-ca" 3650 -}}
    {{- $pair := genSignedCert "snapwarden-webhook" nil (list (include "snapwarden.webhookHost" .)) 3650 $ca -}}
    {{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) -}}
  {{- end -}}
  {{- $_ := set $tls "made" $data -}}
{{- end -}}
{{ toYaml $tls.made }}
{{- end }}

{{/* What the CRD of group contents needs in order to call the webhook. */}}
{{- define "snapwarden.conversion" -}}
{{- $tls := .Values.webhook.tls -}}
{{- if eq $tls.source "cert-manager" }}
metadata:
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "snapwarden.name" . }}-webhook
{{- end }}
spec:
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service:
          namespace: {{ .Release.Namespace | quote }}
          name: {{ include "snapwarden.name" . }}-webhook
          path: /convert
        {{- if eq $tls.source "helm" }}
        caBundle: {{ get (include "snapwarden.helmCertificate" . | fromYaml) "ca.crt" }}
        {{- else if eq $tls.source "secret" }}
        caBundle: {{ required "webhook.tls.caBundle is needed with the source `secret`" $tls.caBundle | b64enc }}
        {{- end }}
{{- end }}
