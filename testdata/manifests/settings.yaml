apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  namespace: store
  annotations:
    networking.gke.io/managed-certificates: shop
    networking.gke.io/v1beta1.FrontendConfig: strict
spec:
  defaultBackend:
    service: {name: web, port: {number: 80}}
---
apiVersion: networking.gke.io/v1beta1
kind: FrontendConfig
metadata: {name: strict}
spec:
  sslPolicy: modern
  redirectToHttps: {enabled: true}
---
apiVersion: networking.gke.io/v1
kind: ManagedCertificate
metadata: {name: shop}
spec:
  domains: [Shop.example.com., shop.example.com, www.example.com]
---
apiVersion: cloud.google.com/v1beta1
kind: BackendConfig
metadata: {name: staff}
spec:
  securityPolicy: {name: office-only}
  iap:
    enabled: true
    oauthclientCredentials: {secretName: oauth}
---
apiVersion: cloud.google.com/v1
kind: BackendConfig
metadata: {name: public}
spec:
  timeoutSec: 120
  connectionDraining: {drainingTimeoutSec: 60}
  sessionAffinity: {affinityType: GENERATED_COOKIE, affinityCookieTtlSec: 50}
  customRequestHeaders: {headers: ["X-Region:{client_region}"]}
  customResponseHeaders: {headers: ["X-Frame-Options: DENY"]}
  logging: {enable: true, sampleRate: 0.5}
  cdn:
    enabled: true
    cachePolicy: {includeHost: true, includeQueryString: true, queryStringWhitelist: [page]}
    cacheMode: CACHE_ALL_STATIC
    clientTtl: 10
    defaultTtl: 20
    maxTtl: 30
    negativeCaching: true
    negativeCachingPolicy: [{code: 404, ttl: 5}]
    requestCoalescing: false
    serveWhileStale: 0
    signedUrlCacheMaxAgeSec: 7200
    bypassCacheOnRequestHeaders: [{headerName: Pragma}]
  healthCheck:
    type: HTTPS
    requestPath: /ready?full=1
    port: 8081
    checkIntervalSec: 10
    timeoutSec: 4
    healthyThreshold: 2
    unhealthyThreshold: 3
