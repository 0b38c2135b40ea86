global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: eventsieve
    authorization:
      credentials_file: /run/eventsieve/token
    static_configs:
      - targets: [eventsieve:8000]
