# The serving certificate is signed by a long-lived CA. Were it self-signed, each renewal would change the CRD's
# caBundle before the kubelet had given the pods the new pair.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: snapwarden-webhook-root
  namespace: kube-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: snapwarden-webhook-ca
  namespace: kube-system
spec:
  isCA: true
  commonName: snapwarden-webhook-ca
  secretName: snapwarden-webhook-ca
  duration: 87600h
  privateKey:
    rotationPolicy: Never
  issuerRef:
    name: snapwarden-webhook-root
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: snapwarden-webhook-ca
  namespace: kube-system
spec:
  ca:
    secretName: snapwarden-webhook-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: snapwarden-webhook
  namespace: kube-system
spec:
  secretName: snapwarden-webhook-tls
  dnsNames:
    - snapwarden-webhook.kube-system.svc
  issuerRef:
    name: snapwarden-webhook-ca
