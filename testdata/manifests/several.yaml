# Three Ingresses, among objects whose faults are nothing to store/shop.
apiVersion: extensions/v1beta1
kind: Ingress
metadata: {name: shop, namespace: store}
spec:
  backend: {serviceName: web, servicePort: 80}
---
apiVersion: extensions/v1beta1
kind: Ingress
metadata: {name: shop, namespace: staging}
spec:
  backend: {serviceName: web, servicePort: 8080}
---
apiVersion: extensions/v1beta1
kind: Ingress
metadata: {name: broken}
spec:
  backend: {serviceName: web, serviceName: $APP}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: store}
---
apiVersion: v1
kind: Service
metadata:
  name: other
  annotations: {cloud.google.com/backend-config: "{"}
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: web, namespace: store}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, name: web}
spec:
  replicas: {{ .Values.replicas }}
---
apiVersion: networking.gke.io/v1
kind: ManagedCertificate
metadata: {name: unused}
spec:
  domains: ["*.example.com"]
---
apiVersion: cloud.google.com/v1
kind: BackendConfig
metadata: {name: unused}
spec:
  timeoutSec: soon
