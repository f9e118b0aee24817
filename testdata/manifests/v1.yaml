apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  namespace: store
  labels:
    team: web
  annotations:
    kubernetes.io/ingress.class: gce
    kubernetes.io/ingress.global-static-ip-name: shop-ip
    kubernetes.io/ingress.allow-http: "false"
spec:
  tls:
    - secretName: shop-tls
      hosts: [shop.example.com]
  defaultBackend:
    service: {name: web, port: {number: 80}}
  rules:
    - host: shop.example.com
      http:
        paths:
          - path: /api/*
            pathType: ImplementationSpecific
            backend:
              service: {name: api, port: {name: http}}
          - pathType: ImplementationSpecific
            backend:
              service: {name: web, port: {number: 80}}
