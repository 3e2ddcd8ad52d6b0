# The kind and the name are not used: the kustomization picks the target.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driver
spec:
  template:
    spec:
      containers:
        - name: csi-snapshotter
          $patch: delete
