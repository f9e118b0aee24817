apiVersion: networking.gke.io/v1
kind: MultiClusterService
metadata:
  name: web
  annotations:
    networking.gke.io/app-protocols: '{"grpc": "HTTP2"}'
    beta.cloud.google.com/backend-config: '{"ports": {"8443": "slow"}}'
spec:
  template:
    spec:
      selector: {app: web}
      ports: [{name: grpc, port: 8443}]
  clusters:
    - link: europe-west1/blue
---
apiVersion: networking.gke.io/v1
kind: MultiClusterIngress
metadata:
  name: shop
  annotations:
    networking.gke.io/static-ip: 203.0.113.7
    networking.gke.io/pre-shared-certs: "old, new"
    networking.gke.io/frontend-config: strict
spec:
  template:
    spec:
      backend: {serviceName: web, servicePort: 8443}
