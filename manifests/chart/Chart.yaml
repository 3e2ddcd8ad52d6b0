apiVersion: v2
name: snapwarden
description: The volume snapshot CRDs, and snapwarden's controller, operator and conversion webhook
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [csi, snapshot, storage]
