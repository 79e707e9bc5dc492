apiVersion: 1
providers:
  - name: unstale
    type: file
    options:
      path: /etc/grafana/dashboards
