# The same Ingress as v1.yaml, as kubemci's users wrote it.
---
apiVersion: extensions/v1beta1
kind: Ingress
metadata:
  name: shop
  namespace: store
  labels: {team: web}
  annotations:
    kubernetes.io/ingress.class: gce-multi-cluster
    kubernetes.io/ingress.global-static-ip-name: shop-ip
    kubernetes.io/ingress.allow-http: false
spec:
  tls:
  - secretName: shop-tls
    hosts:
    - shop.example.com
  backend:
    serviceName: web
    servicePort: 80
  rules:
  - host: shop.example.com
    http:
      paths:
      - path: /api/*
        backend:
          serviceName: api
          servicePort: http
      - backend:
          serviceName: web
          servicePort: "80"
---
