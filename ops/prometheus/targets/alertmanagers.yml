# Without the `alerts` profile nothing answers here, and Prometheus logs that while an alert fires.
- targets: ["alertmanager:9093"]
