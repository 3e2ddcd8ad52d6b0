{{- if .Values.controller.enabled }}
{{- $controller := list . "controller" }}
{{- $name := printf "%s-controller" (include "snapwarden.name" .) }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "snapwarden.metadata" $controller | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml .Values.controller.config | nindent 4 }}
---
{{ include "snapwarden.deployment" $controller }}
          args:
            - controller
            - --leader-election
            - --http-endpoint=:8080
            - --config=/config/config.yaml
            {{- if .Values.controller.distributedSnapshotting }}
            - --enable-distributed-snapshotting
            {{- end }}
            {{- range .Values.controller.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
          volumeMounts:
            - name: config
              mountPath: /config
              readOnly: true
      serviceAccountName: {{ $name }}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
{{- end }}
