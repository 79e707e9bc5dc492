# One relay leads for each database, and the other stands by.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: unstale-relay
  labels: { app.kubernetes.io/component: relay }
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/component: relay }
  template:
    metadata:
      labels: { app.kubernetes.io/component: relay }
    spec:
      containers:
        - { name: unstale, image: unstale, args: [relay] }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: unstale-relay
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # in a server's outage no pod is ready
  selector:
    matchLabels: { app.kubernetes.io/component: relay }
