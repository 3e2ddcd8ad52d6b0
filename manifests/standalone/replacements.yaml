- source: {kind: ConfigMap, name: snapwarden-driver, fieldPath: data.namespace}
  targets:
    - select: {group: rbac.authorization.k8s.io, labelSelector: app.kubernetes.io/name=snapwarden}
      fieldPaths: [subjects.0.namespace]
    - select: {group: rbac.authorization.k8s.io, labelSelector: app.kubernetes.io/name=snapwarden}
      fieldPaths: [metadata.name]
      options: {delimiter: ":", index: 1}
    - select: {kind: RoleBinding, labelSelector: app.kubernetes.io/name=snapwarden}
      fieldPaths: [metadata.namespace]
      options: {create: true}
    - select: {kind: Role, name: snapwarden-standalone}
      fieldPaths: [metadata.namespace]
      options: {create: true}
- source: {kind: ConfigMap, name: snapwarden-driver, fieldPath: data.serviceAccount}
  targets:
    - select: {group: rbac.authorization.k8s.io, labelSelector: app.kubernetes.io/name=snapwarden}
      fieldPaths: [subjects.0.name]
    - select: {group: rbac.authorization.k8s.io, labelSelector: app.kubernetes.io/name=snapwarden}
      fieldPaths: [metadata.name]
      options: {delimiter: ":", index: 2}
- source: {kind: ConfigMap, name: snapwarden-driver, fieldPath: data.socketVolume}
  targets:
    - select: {kind: Deployment}
      fieldPaths: ["spec.template.spec.containers.[name=snapwarden].volumeMounts.0.name"]
    - select: {kind: StatefulSet}
      fieldPaths: ["spec.template.spec.containers.[name=snapwarden].volumeMounts.0.name"]
- source: {kind: ConfigMap, name: snapwarden-driver, fieldPath: data.socketFile}
  targets:
    - select: {kind: Deployment}
      fieldPaths: ["spec.template.spec.containers.[name=snapwarden].args.1"]
      options: {delimiter: /, index: 2}
    - select: {kind: StatefulSet}
      fieldPaths: ["spec.template.spec.containers.[name=snapwarden].args.1"]
      options: {delimiter: /, index: 2}
