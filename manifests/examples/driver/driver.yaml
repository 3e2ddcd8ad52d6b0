# Stands for the manifests that your driver's makers publish.
apiVersion: v1
kind: Namespace
metadata:
  name: disk-driver
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: disk-controller
  namespace: disk-driver
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: disk-controller
  namespace: disk-driver
spec:
  selector:
    matchLabels:
      app: disk-controller
  template:
    metadata:
      labels:
        app: disk-controller
    spec:
      serviceAccountName: disk-controller
      containers:
        - name: driver
          image: registry.example.com/disk-driver:1.0.0
          args: [--endpoint=unix:///csi/csi.sock]
          volumeMounts:
            - name: socket-dir
              mountPath: /csi
        - name: csi-snapshotter
          image: registry.k8s.io/sig-storage/csi-snapshotter:v8.6.0
          args: [--csi-address=/csi/csi.sock, --leader-election]
          volumeMounts:
            - name: socket-dir
              mountPath: /csi
      volumes:
        - name: socket-dir
          emptyDir: {}
