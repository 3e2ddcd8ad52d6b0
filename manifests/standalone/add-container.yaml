# Added last, so that the driver stays the pod's default container. Words in capitals are filled in by replacements.yaml.
- op: add
  path: /spec/template/spec/containers/-
  value:
    name: snapwarden
    image: snapwarden
    imagePullPolicy: IfNotPresent
    terminationMessagePolicy: FallbackToLogsOnError
    args:
      - standalone
      - --csi-address=/csi/SOCKET
      - --leader-election
      - --http-endpoint=:9820
    ports:
      - name: snapwarden
        containerPort: 9820
    # No readiness probe: it would take the driver's whole pod out of service while snapshots alone are held up.
    livenessProbe:
      httpGet:
        path: /healthz
        port: snapwarden
    # The user is the pod's, since the driver's socket often belongs to root.
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop: [ALL]
      seccompProfile:
        type: RuntimeDefault
    resources:
      requests:
        cpu: 10m
        memory: 32Mi
    volumeMounts:
      - name: VOLUME
        mountPath: /csi
# For ../monitoring/pod-monitor.yaml.
- op: add
  path: /spec/template/metadata/labels/snapwarden.io~1standalone
  value: "true"
