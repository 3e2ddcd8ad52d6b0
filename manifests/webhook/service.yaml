apiVersion: v1
kind: Service
metadata:
  name: snapwarden-webhook
  namespace: kube-system
spec:
  selector:
    app.kubernetes.io/name: snapwarden
    app.kubernetes.io/component: webhook
  ports:
    - name: https
      port: 443
      targetPort: https
