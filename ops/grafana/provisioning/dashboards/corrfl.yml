apiVersion: 1
providers:
  - name: corrfl
    type: file
    options: {path: /etc/grafana/dashboards}
