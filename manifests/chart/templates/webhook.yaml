{{- if .Values.webhook.enabled }}
{{- $webhook := list . "webhook" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "snapwarden.metadata" $webhook | nindent 2 }}
spec:
  selector:
    {{- include "snapwarden.selector" $webhook | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: https
---
{{ include "snapwarden.deployment" $webhook }}
          args:
            - webhook
            - --port=8443
            - --tls-cert-file=/tls/tls.crt
            - --tls-private-key-file=/tls/tls.key
          ports:
            - name: https
              containerPort: 8443
          readinessProbe:
            httpGet:
              scheme: HTTPS
              path: /readyz
              port: https
          # API servers keep sending for a moment after a pod is told to stop.
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          volumeMounts:
            - name: tls
              mountPath: /tls
              readOnly: true
      automountServiceAccountToken: false
      volumes:
        - name: tls
          secret:
            secretName: {{ include "snapwarden.webhookSecret" . }}
{{- end }}
