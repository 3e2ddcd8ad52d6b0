{{- if .Values.webhook.enabled }}
{{- $name := printf "%s-webhook" (include "snapwarden.name" .) }}
{{- $source := .Values.webhook.tls.source }}
{{- if eq $source "helm" }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "snapwarden.metadata" (list . "webhook-tls") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- include "snapwarden.helmCertificate" . | nindent 2 }}
{{- else if eq $source "cert-manager" }}
{{- /* A long-lived CA in between, so that a renewal leaves the CRD's caBundle as it is. */}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "snapwarden.metadata" (list . "webhook-root") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "snapwarden.metadata" (list . "webhook-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 87600h
  privateKey:
    rotationPolicy: Never
  issuerRef:
    name: {{ $name }}-root
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "snapwarden.metadata" (list . "webhook-ca") | nindent 2 }}
spec:
  ca:
    secretName: {{ $name }}-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "snapwarden.metadata" (list . "webhook") | nindent 2 }}
spec:
  secretName: {{ include "snapwarden.webhookSecret" . }}
  dnsNames:
    - {{ include "snapwarden.webhookHost" . }}
  issuerRef:
    name: {{ $name }}-ca
{{- else if ne $source "secret" }}
{{- fail (printf "webhook.tls.source is %q, and must be helm, cert-manager or secret" $source) }}
{{- end }}
{{- end }}
