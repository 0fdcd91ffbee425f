global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

# The addresses are in files of their own, so that this one serves outside compose too.
scrape_configs:
  - job_name: corrfl
    file_sd_configs:
      - files: [targets/monitors.yml]

alerting:
  alertmanagers:
    - file_sd_configs:
        - files: [targets/alertmanagers.yml]
