# The consumers share the partitions. The autoscaler owns their number.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: unstale-consumer
  labels: { app.kubernetes.io/component: consumer }
spec:
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/component: consumer }
  template:
    metadata:
      labels: { app.kubernetes.io/component: consumer }
    spec:
      containers:
        - { name: unstale, image: unstale, args: [consume] }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: unstale-consumer
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # in a server's outage no pod is ready
  selector:
    matchLabels: { app.kubernetes.io/component: consumer }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: unstale-consumer
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: unstale-consumer }
  minReplicas: 2
  maxReplicas: 4 # the number of partitions; more would be idle
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: AverageValue, averageValue: 500m }
  behavior:
    scaleDown: { stabilizationWindowSeconds: 1800 } # each rebalance pauses the deletes
