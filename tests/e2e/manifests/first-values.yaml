# The values of the first release's chart.
image:
  repository: snapwarden
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []
crds:
  install: true
controller:
  enabled: true
  replicas: 2
  distributedSnapshotting: false
  extraArgs: []
  config: {}
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
webhook:
  enabled: false
  replicas: 2
  tls:
    source: helm
    secretName: ""
    caBundle: ""
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
pod:
  annotations: {}
  labels: {}
  priorityClassName: system-cluster-critical
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
disruptionBudget:
  enabled: true
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}
  waitSeconds: 1800
