# What the component needs to know of the driver's controller pod. It is not sent to the cluster.
apiVersion: v1
kind: ConfigMap
metadata:
  name: snapwarden-driver
  annotations:
    config.kubernetes.io/local-config: "true"
data:
  namespace: disk-driver
  serviceAccount: disk-controller
  socketVolume: socket-dir
  socketFile: csi.sock
