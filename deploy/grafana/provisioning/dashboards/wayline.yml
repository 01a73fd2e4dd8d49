apiVersion: 1
providers:
  - name: Wayline
    type: file
    options: {path: /etc/grafana/dashboards}
