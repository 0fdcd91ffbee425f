# For `promtool test rules`. Beside what must fire, each test has series that must not.
rule_files: [../../ops/prometheus/alerts.yml]
evaluation_interval: 30s

tests:
  - name: a missing group fires at once, and clears when it is back
    interval: 1m
    input_series:
      - {series: 'corrfl_group_up{room="a",group="m3"}', values: 1 0 0 1}
      - {series: 'corrfl_group_up{room="a",group="m1"}', values: 1 1 1 1}
      - {series: 'corrfl_group_waiting{room="a",group="m2"}', values: 1 1 1 1}
    alert_rule_test:
      - {alertname: GroupMissing, eval_time: 0m}
      - alertname: GroupMissing
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, room: a, group: m3}
            exp_annotations: {summary: m3 in a is silent., runbook: "docs/runbook.md#groupmissing"}
      - {alertname: GroupMissing, eval_time: 3m}

  - name: labels must be gone for a minute
    interval: 30s
    input_series:
      - {series: 'corrfl_labels_up{room="a"}', values: 1 0 0 0 0}
      - {series: 'corrfl_labels_up{room="b"}', values: 1 1 0 1 0}
    alert_rule_test:
      - {alertname: LabelsMissing, eval_time: 1m}
      - alertname: LabelsMissing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, room: a}
            exp_annotations:
              summary: No CO2 labels arrive from a, so no node can learn.
              runbook: docs/runbook.md#labelsmissing

  - name: a service is down by its silence, and the monitor by a failed scrape
    interval: 30s
    input_series:
      - {series: 'corrfl_service_up{service="trainer",partition="0"}', values: 1 0 0}
      - {series: 'corrfl_service_up{service="worker-m1",partition="0"}', values: 1 0 1}
      - {series: 'up{job="corrfl",instance="second"}', values: 1 0 0}
      - {series: 'up{job="another",instance="third"}', values: 0 0 0}
    alert_rule_test:
      - {alertname: ServiceDown, eval_time: 30s}
      - alertname: ServiceDown
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, service: trainer, partition: "0"}
            exp_annotations: {summary: trainer is down., runbook: "docs/runbook.md#servicedown"}
          - exp_labels: {severity: critical, service: monitor, job: corrfl, instance: second}
            exp_annotations: {summary: monitor is down., runbook: "docs/runbook.md#servicedown"}

  - name: recent errors count, each against the last value on the same minutes
    interval: 1m
    input_series:
      # Good over the whole run, and bad of late.
      - {series: 'corrfl_error_ppm_total{room="a",group="m1",model="live"}', values: 5000+12x120}
      - {series: 'corrfl_error_ppm_total{room="a",group="m1",model="last_value"}', values: 9000+10x120}
      - {series: 'corrfl_scored_forecasts_total{room="a",group="m1",model="live"}', values: 900+1x120}
      # The other way round.
      - {series: 'corrfl_error_ppm_total{room="a",group="m2",model="live"}', values: 9000+9x120}
      - {series: 'corrfl_error_ppm_total{room="a",group="m2",model="last_value"}', values: 5000+10x120}
      - {series: 'corrfl_scored_forecasts_total{room="a",group="m2",model="live"}', values: 900+1x120}
      # A bad outage.
      - {series: 'corrfl_error_ppm_total{room="a",group="m3",model="published"}', values: 0+12x120}
      - {series: 'corrfl_error_ppm_total{room="a",group="m3",model="outage_last_value"}', values: 0+10x120}
      - {series: 'corrfl_scored_forecasts_total{room="a",group="m3",model="published"}', values: 0+1x120}
      # A good one, although the whole run's last value stands still meanwhile.
      - {series: 'corrfl_error_ppm_total{room="b",group="m3",model="published"}', values: 0+9x120}
      - {series: 'corrfl_error_ppm_total{room="b",group="m3",model="outage_last_value"}', values: 0+10x120}
      - {series: 'corrfl_error_ppm_total{room="b",group="m3",model="last_value"}', values: 700x120}
      - {series: 'corrfl_scored_forecasts_total{room="b",group="m3",model="published"}', values: 0+1x120}
      # Too few forecasts to tell.
      - {series: 'corrfl_error_ppm_total{room="c",group="m1",model="live"}', values: 0+2x120}
      - {series: 'corrfl_error_ppm_total{room="c",group="m1",model="last_value"}', values: 0+1x120}
      - {series: 'corrfl_scored_forecasts_total{room="c",group="m1",model="live"}', values: 0+0.1x120}
    alert_rule_test:
      - {alertname: WorseThanLastValue, eval_time: 40m}
      - alertname: WorseThanLastValue
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: warning, room: a, group: m1, model: live}
            exp_annotations:
              summary: The live forecast of m1 in a is worse than the last value.
              runbook: docs/runbook.md#worsethanlastvalue
          - exp_labels: {severity: warning, room: a, group: m3, model: published}
            exp_annotations:
              summary: The published forecast of m3 in a is worse than the last value.
              runbook: docs/runbook.md#worsethanlastvalue

  - name: poor coverage fires, and no rehearsal yet does not
    interval: 1m
    input_series:
      - {series: 'corrfl_coverage_ratio{room="a",group="m1"}', values: 0.05x70}
      - {series: 'corrfl_coverage_ratio{room="a",group="m2"}', values: 0.6x70}
      - {series: 'corrfl_coverage_ratio{room="a",group="m3"}', values: 0x70}
    alert_rule_test:
      - {alertname: PoorCoverage, eval_time: 50m}
      - alertname: PoorCoverage
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: info, room: a, group: m1}
            exp_annotations:
              summary: If m1 in a fell silent, its model could not be rebuilt well.
              runbook: docs/runbook.md#poorcoverage

  - name: lag fires while it grows, and not while a service catches up
    interval: 1m
    input_series:
      - {series: 'corrfl_lag_records{service="trainer",partition="0"}', values: 0+500x20}
      - {series: 'corrfl_lag_records{service="worker-m1",partition="0"}', values: 90000-500x20}
      - {series: 'corrfl_lag_records{service="worker-m2",partition="0"}', values: 0+5x20}
    alert_rule_test:
      - {alertname: LagGrowing, eval_time: 10m}
      - alertname: LagGrowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, service: trainer, partition: "0"}
            exp_annotations:
              summary: trainer is falling behind on partition 0.
              runbook: docs/runbook.md#laggrowing

  - name: a stream of dead letters fires, and neither an old heap nor a stray one does
    interval: 1m
    input_series:
      - {series: 'corrfl_dead_letters_total{service="worker-m1",partition="0"}', values: 0+1x15 15x30}
      - {series: 'corrfl_dead_letters_total{service="trainer",partition="0"}', values: 900x10 901x35}
    alert_rule_test:
      - alertname: DeadLettersRising
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, service: worker-m1}
            exp_annotations:
              summary: worker-m1 keeps refusing messages.
              runbook: docs/runbook.md#deadlettersrising
      - {alertname: DeadLettersRising, eval_time: 40m}
