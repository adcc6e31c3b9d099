# Prometheus alert rules for `gsmrig daemon`. List this file under `rule_files`, and scrape /metrics as the job `gsmrig`.
# With named modems, each alert has a `modem` label.
groups:
  - name: gsmrig
    rules:
      - alert: GsmrigDown
        expr: up{job="gsmrig"} == 0 or absent(up{job="gsmrig"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The daemon cannot be scraped.

      - alert: GsmrigModemAbsent
        expr: gsmrig_modem_up == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The modem's port cannot be opened.

      - alert: GsmrigPinBlocked
        expr: gsmrig_pin_blocked == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A PIN was rejected. Check it, then run gsmrig guard --reset-pin.

      - alert: GsmrigNotRegistered
        expr: gsmrig_modem_registered == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The modem was not registered in its latest run.

      - alert: GsmrigRunsFailing
        expr: gsmrig_failing == 1 unless ignoring(route) gsmrig_modem_up == 0
        for: 30m
        labels: { severity: critical }
        annotations:
          summary: No run has passed for 30 minutes.

      - alert: GsmrigPropertyViolated
        expr: increase(gsmrig_runs_total{verdict="fail"}[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: A run failed in the last hour. gsmrig status names its log.

      - alert: GsmrigSendRateLow
        expr: |
          sum without (state) (increase(gsmrig_messages_total{route="real",state="sent"}[6h]))
            / (sum without (state) (increase(gsmrig_messages_total{route="real"}[6h])) >= 10) < 0.9
        labels: { severity: warning }
        annotations:
          summary: Under 90% of the real messages of the last 6 hours were sent.

      - alert: GsmrigDeliveryFailed
        expr: increase(gsmrig_deliveries_total{result=~"lost|failed|corrupted"}[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: A message that was reported sent did not arrive intact.

      - alert: GsmrigRunsStalled
        expr: |
          time() - gsmrig_last_run_timestamp_seconds > ignoring(modem) group_left 3 * gsmrig_run_interval_seconds + 1800
            unless gsmrig_budget_left == 0 unless gsmrig_modem_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: No run has finished for three intervals and 30 minutes.

      - alert: GsmrigBudgetSpent
        expr: gsmrig_budget_left == 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: The daily budget is spent, so the modem is not being tested.

      - alert: GsmrigConfigurationProblem
        expr: gsmrig_problem{topic=~"reload|hook"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A reload or a hook command failed. gsmrig status gives the error.
