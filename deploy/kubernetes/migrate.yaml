# Safe to repeat. Until it has run once, workers exit and are restarted.
apiVersion: batch/v1
kind: Job
metadata:
  name: unstale-migrate
  labels: { app.kubernetes.io/component: migrate }
spec:
  ttlSecondsAfterFinished: 600 # a Job cannot be changed, only made again
  template:
    metadata:
      labels: { app.kubernetes.io/component: migrate }
    spec:
      restartPolicy: Never
      containers:
        - { name: unstale, image: unstale, args: [migrate] }
