# For the monitoring profile of docker-compose.yml.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: unstale
    static_configs:
      - targets: ["relay:9464", "consumer-1:9464", "consumer-2:9464"]
