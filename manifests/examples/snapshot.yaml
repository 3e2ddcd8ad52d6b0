# A snapshot of the claim `data`.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata:
  name: before-upgrade
spec:
  source:
    persistentVolumeClaimName: data
