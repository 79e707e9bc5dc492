# What the job and every worker have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: unstale
          env:
            - { name: UNSTALE_CONFIG, value: /etc/unstale/unstale.yaml }
            - { name: GOMEMLIMIT, value: 400MiB }
          resources:
            # No CPU limit: throttling would delay deletes by up to a tenth of a second.
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/unstale, readOnly: true }
            - { name: secrets, mountPath: /run/secrets/unstale, readOnly: true }
      volumes:
        - name: settings
          configMap: { name: unstale }
        - name: secrets
          secret: { secretName: unstale, defaultMode: 288 } # 0440
