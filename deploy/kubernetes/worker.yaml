# What every worker has in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      containers:
        - name: unstale
          env:
            - { name: UNSTALE_HTTP_ADDR, value: ":9464" }
          ports:
            - { name: http, containerPort: 9464 }
          # /healthz passes through any server's outage, which a restart would not cure.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          # A rollout stops at a pod that cannot do its job, and leaves the old ones at work.
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: unstale }
          matchLabelKeys: [pod-template-hash] # the pods of one Deployment's one revision
