apiVersion: 1
providers:
  - name: eventsieve
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
