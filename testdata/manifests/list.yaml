# The same Ingress as v1.yaml, as `kubectl get -o yaml` prints it.
apiVersion: v1
items:
- apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata:
    annotations:
      ingress.kubernetes.io/url-map: k8s2-um-store-shop
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"networking.k8s.io/v1","kind":"Ingress"}
      kubernetes.io/ingress.allow-http: "false"
      kubernetes.io/ingress.global-static-ip-name: shop-ip
      mci/balancer: shop
    creationTimestamp: "2026-01-02T03:04:05Z"
    finalizers:
    - networking.gke.io/ingress-finalizer-V2
    generation: 2
    labels:
      team: web
    name: shop
    namespace: store
    resourceVersion: "4711"
  spec:
    defaultBackend:
      service: {name: web, port: {number: 80}}
    ingressClassName: mci
    rules:
    - host: shop.example.com
      http:
        paths:
        - backend:
            service: {name: api, port: {name: http}}
          path: /api/*
          pathType: ImplementationSpecific
        - backend:
            service: {name: web, port: {number: 80}}
          pathType: ImplementationSpecific
    tls:
    - hosts:
      - shop.example.com
      secretName: shop-tls
  status:
    loadBalancer:
      ingress:
      - ip: 203.0.113.7
kind: List
metadata:
  resourceVersion: ""
