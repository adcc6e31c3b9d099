# For `promtool test rules`. Each alert is checked once while it is inactive, and once while it fires for one series only.
rule_files: [../../rig/gsmrig-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="gsmrig"}', values: 1x9 0x20 }
    alert_rule_test:
      - { eval_time: 12m, alertname: GsmrigDown }
      - eval_time: 16m
        alertname: GsmrigDown
        exp_alerts:
          - exp_labels: { severity: critical, job: gsmrig }
            exp_annotations: { summary: "The daemon cannot be scraped." }

  - interval: 1m
    input_series:
      - { series: 'gsmrig_modem_up{modem="a"}', values: 0x90 }
      - { series: 'gsmrig_modem_up{modem="b"}', values: 1x90 }
    alert_rule_test:
      - { eval_time: 4m, alertname: GsmrigModemAbsent }
      - eval_time: 6m
        alertname: GsmrigModemAbsent
        exp_alerts:
          - exp_labels: { severity: critical, modem: a }
            exp_annotations: { summary: "The modem's port cannot be opened." }

  - interval: 1m
    input_series:
      - { series: 'gsmrig_pin_blocked{modem="a"}', values: 1x90 }
      - { series: 'gsmrig_pin_blocked{modem="b"}', values: 0x90 }
    alert_rule_test:
      - { eval_time: 1m, alertname: GsmrigPinBlocked }
      - eval_time: 3m
        alertname: GsmrigPinBlocked
        exp_alerts:
          - exp_labels: { severity: critical, modem: a }
            exp_annotations: { summary: "A PIN was rejected. Check it, then run gsmrig guard --reset-pin." }

  - interval: 1m
    input_series:
      - { series: 'gsmrig_modem_registered{modem="a"}', values: 0x90 }
      - { series: 'gsmrig_modem_registered{modem="b"}', values: 1x90 }
    alert_rule_test:
      - { eval_time: 14m, alertname: GsmrigNotRegistered }
      - eval_time: 16m
        alertname: GsmrigNotRegistered
        exp_alerts:
          - exp_labels: { severity: warning, modem: a }
            exp_annotations: { summary: "The modem was not registered in its latest run." }

  - interval: 1m
    input_series:
      - { series: 'gsmrig_failing{modem="a",route="real"}', values: 1x90 }
      - { series: 'gsmrig_failing{modem="b",route="real"}', values: 1x90 }
      - { series: 'gsmrig_modem_up{modem="a"}', values: 1x90 }
      - { series: 'gsmrig_modem_up{modem="b"}', values: 0x90 }
    alert_rule_test:
      - { eval_time: 29m, alertname: GsmrigRunsFailing }
      - eval_time: 31m
        alertname: GsmrigRunsFailing
        exp_alerts:
          - exp_labels: { severity: critical, modem: a, route: real }
            exp_annotations: { summary: "No run has passed for 30 minutes." }

  - interval: 1m
    input_series:
      - { series: 'gsmrig_runs_total{modem="a",verdict="fail"}', values: 0x9 1x90 }
      - { series: 'gsmrig_runs_total{modem="b",verdict="error"}', values: 0+1x90 }
    alert_rule_test:
      - { eval_time: 80m, alertname: GsmrigPropertyViolated }
      - eval_time: 11m
        alertname: GsmrigPropertyViolated
        exp_alerts:
          - exp_labels: { severity: warning, modem: a, verdict: fail }
            exp_annotations: { summary: "A run failed in the last hour. gsmrig status names its log." }

  - interval: 1m
    input_series:
      - { series: 'gsmrig_messages_total{modem="a",route="real",state="sent"}', values: 0+1x90 }
      - { series: 'gsmrig_messages_total{modem="a",route="real",state="unreachable"}', values: 0+1x90 }
      - { series: 'gsmrig_messages_total{modem="b",route="real",state="sent"}', values: 0+20x90 }
      - { series: 'gsmrig_messages_total{modem="b",route="real",state="unreachable"}', values: 0+1x90 }
    alert_rule_test:
      - { eval_time: 2m, alertname: GsmrigSendRateLow }
      - eval_time: 30m
        alertname: GsmrigSendRateLow
        exp_alerts:
          - exp_labels: { severity: warning, modem: a, route: real }
            exp_annotations: { summary: "Under 90% of the real messages of the last 6 hours were sent." }

  - interval: 1m
    input_series:
      - { series: 'gsmrig_deliveries_total{modem="a",result="lost"}', values: 0x9 1x90 }
      - { series: 'gsmrig_deliveries_total{modem="a",result="unconfirmed"}', values: 0+1x90 }
    alert_rule_test:
      - { eval_time: 5m, alertname: GsmrigDeliveryFailed }
      - eval_time: 11m
        alertname: GsmrigDeliveryFailed
        exp_alerts:
          - exp_labels: { severity: warning, modem: a, result: lost }
            exp_annotations: { summary: "A message that was reported sent did not arrive intact." }

  - interval: 1m
    input_series:
      - { series: 'gsmrig_run_interval_seconds', values: 600x90 }
      - { series: 'gsmrig_last_run_timestamp_seconds{modem="a"}', values: 0x90 }
      - { series: 'gsmrig_last_run_timestamp_seconds{modem="b"}', values: 0+60x90 }
      - { series: 'gsmrig_last_run_timestamp_seconds{modem="c"}', values: 0x90 }
      - { series: 'gsmrig_budget_left{modem="c"}', values: 0x90 }
    alert_rule_test:
      - { eval_time: 60m, alertname: GsmrigRunsStalled }
      - eval_time: 70m
        alertname: GsmrigRunsStalled
        exp_alerts:
          - exp_labels: { severity: warning, modem: a }
            exp_annotations: { summary: "No run has finished for three intervals and 30 minutes." }

  - interval: 1m
    input_series:
      - { series: 'gsmrig_budget_left{modem="a"}', values: 0x90 }
      - { series: 'gsmrig_budget_left{modem="b"}', values: 5x90 }
    alert_rule_test:
      - { eval_time: 59m, alertname: GsmrigBudgetSpent }
      - eval_time: 61m
        alertname: GsmrigBudgetSpent
        exp_alerts:
          - exp_labels: { severity: info, modem: a }
            exp_annotations: { summary: "The daily budget is spent, so the modem is not being tested." }

  - interval: 1m
    input_series:
      - { series: 'gsmrig_problem{topic="hook"}', values: 1x90 }
      - { series: 'gsmrig_problem{topic="budget"}', values: 1x90 }
    alert_rule_test:
      - { eval_time: 4m, alertname: GsmrigConfigurationProblem }
      - eval_time: 6m
        alertname: GsmrigConfigurationProblem
        exp_alerts:
          - exp_labels: { severity: warning, topic: hook }
            exp_annotations: { summary: "A reload or a hook command failed. gsmrig status gives the error." }
