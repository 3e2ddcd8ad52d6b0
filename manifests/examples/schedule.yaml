apiVersion: snapwarden.io/v1
kind: SnapshotSchedule
metadata:
  name: nightly
spec:
  schedule: "30 2 * * *"
  timeZone: Europe/Berlin
  selector:
    matchLabels:
      app: database
  retention:
    daily: 7
    weekly: 4
