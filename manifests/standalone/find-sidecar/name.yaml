# A replacement takes its value from an object. This one is not sent to the cluster.
apiVersion: v1
kind: ConfigMap
metadata:
  name: snapwarden-sidecar
  annotations:
    config.kubernetes.io/local-config: "true"
data:
  name: csi-snapshotter
