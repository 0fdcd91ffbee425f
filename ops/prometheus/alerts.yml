# Each alert has a paragraph in docs/runbook.md. `max by` keeps an alert the same when its room moves to
# another monitor.
groups:
  - name: corrfl-liveness
    rules:
      # It needs no `for`: the trainer has already waited for the heartbeat timeout.
      - alert: GroupMissing
        expr: max by (room, group) (corrfl_group_up) == 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} in {{ $labels.room }} is silent."
          runbook: docs/runbook.md#groupmissing

      - alert: LabelsMissing
        expr: max by (room) (corrfl_labels_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No CO2 labels arrive from {{ $labels.room }}, so no node can learn."
          runbook: docs/runbook.md#labelsmissing

      - alert: ServiceDown
        expr: |
          max by (service, partition) (corrfl_service_up) == 0
            or label_replace(up{job="corrfl"} == 0, "service", "monitor", "", "")
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} is down."
          runbook: docs/runbook.md#servicedown

  - name: corrfl-trends
    interval: 1m
    rules:
      # Each model stands against the last value on its own minutes.
      - alert: WorseThanLastValue
        expr: |
          (
              sum by (room, group, model) (increase(corrfl_error_ppm_total{model="live"}[6h]))
            > on (room, group) group_left
              1.05 * sum by (room, group) (increase(corrfl_error_ppm_total{model="last_value"}[6h]))
          or
              sum by (room, group, model) (increase(corrfl_error_ppm_total{model="published"}[6h]))
            > on (room, group) group_left
              1.05 * sum by (room, group) (increase(corrfl_error_ppm_total{model="outage_last_value"}[6h]))
          )
          and sum by (room, group, model) (increase(corrfl_scored_forecasts_total{model=~"live|published"}[6h])) > 30
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.model }} forecast of {{ $labels.group }} in {{ $labels.room }} is worse than the last value."
          runbook: docs/runbook.md#worsethanlastvalue

      # Coverage is exactly 0 until the first rehearsal.
      - alert: PoorCoverage
        expr: max by (room, group) (corrfl_coverage_ratio != 0) < 0.1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "If {{ $labels.group }} in {{ $labels.room }} fell silent, its model could not be rebuilt well."
          runbook: docs/runbook.md#poorcoverage

      - alert: LagGrowing
        expr: max by (service, partition) (corrfl_lag_records > 1000 and deriv(corrfl_lag_records[5m]) > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} is falling behind on partition {{ $labels.partition }}."
          runbook: docs/runbook.md#laggrowing

      - alert: DeadLettersRising
        expr: sum by (service) (increase(corrfl_dead_letters_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} keeps refusing messages."
          runbook: docs/runbook.md#deadlettersrising
