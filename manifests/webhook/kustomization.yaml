# Runs the conversion webhook and points the CRD at it, so the CRDs must be among your resources.
# It needs the Secret snapwarden-webhook-tls and a caBundle in the CRD; ../cert-manager provides both.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
patches:
  - path: conversion.yaml
