# As kubemci's users wrote them: an API version that servers no longer have, its class, a reserved address.
apiVersion: extensions/v1beta1
kind: Ingress
metadata:
  name: gateway
  namespace: istio-system
  annotations:
    kubernetes.io/ingress.class: gce-multi-cluster
    kubernetes.io/ingress.global-static-ip-name: zoneprinter-ip
spec:
  backend: {serviceName: istio-ingressgateway, servicePort: 80}
