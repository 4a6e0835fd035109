apiVersion: 1
providers:
  - name: dispatcher
    type: file
    options:
      path: /etc/grafana/dashboards
