apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    kubernetes.io/ingress.global-static-ip-name: ${SHOP_IP}
    kubernetes.io/ingress.allow-htp: "false"
spec:
  defaultBacknd: {}
  rules:
    - host: {{ .Values.host }}
      http:
        paths:
          - path: /api*
            backend:
              service: {name: <SERVICE>, port: {number: 80}}
          - path: /a
            path: /b
            pathType: prefix
            backend: {serviceName: web}
---
apiVersion: cloud.google.com/v1
kind: BackendConfig
metadata: {name: staff}
spec:
  timeoutSec: 30s
  iap:
    enable: true
