rule_files: [rules.yaml]
tests:
  - name: the refused share is summed over priorities, and the alert names the group that is the cause
    interval: 1m
    input_series:
      - {series: 'guardian_throttle_refused_records_per_second{job="g",pod="a",topic="orders",priority="low"}', values: 1x6 250x12}
      - {series: 'guardian_throttle_refused_records_per_second{job="g",pod="b",topic="orders",priority="low"}', values: 1x6 250x12}
      - {series: 'guardian_throttle_admitted_records_per_second{job="g",pod="a",topic="orders",priority="low"}', values: 50x19}
      - {series: 'guardian_throttle_admitted_records_per_second{job="g",pod="a",topic="orders",priority="normal"}', values: 700x19}
      - {series: 'guardian_throttle_engaged{job="g",pod="a",topic="orders",group="billing",mode="enforce"}', values: 1x19}
      - {series: 'guardian_throttle_engaged{job="g",pod="b",topic="orders",group="billing",mode="enforce"}', values: 1x19}
      - {series: 'guardian_throttle_engaged{job="g",pod="a",topic="orders",group="search",mode="enforce"}', values: 0x19}
    alert_rule_test:
      - {eval_time: 6m, alertname: GuardianRefusing}
      - eval_time: 15m
        alertname: GuardianRefusing
        exp_alerts:
          - exp_labels: &labels {group: billing, topic: orders, namespace: shop, severity: warning}
            exp_annotations: {summary: "Producers refuse 25% of the records for topic orders, to keep group billing fresh."}

  - name: a takeover does not fire it, and losing the last replica does until one is back
    interval: 1m
    input_series:
      - {series: 'guardian_throttle_signal_age_seconds{job="g",pod="a"}', values: 1 1 60+60x3 stale}
      - {series: 'guardian_throttle_signal_age_seconds{job="g",pod="b"}', values: _ _ 1x4 stale}
    alert_rule_test:
      - {eval_time: 6m, alertname: GuardianThrottleSignalLost}
      - eval_time: 2h
        alertname: GuardianThrottleSignalLost
        exp_alerts: &lost
          - exp_labels: *labels
            exp_annotations:
              summary: "Group billing on topic orders is not protected: no budget reaches its producers, so they run at full speed."

  - name: the watcher publishes, and a producer elsewhere receives no budget
    interval: 1m
    input_series:
      - {series: 'guardian_throttle_signal_age_seconds{job="g"}', values: 1x10}
      - {series: 'guardian_throttle_engaged{job="g",topic="orders",group="billing",mode="enforce"}', values: 0x10}
      - {series: 'guardian_producer_signal_lost{job="checkout",topic="orders"}', values: 0x4 1x5}
      - {series: 'guardian_producer_signal_lost{job="mail",topic="letters"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: GuardianThrottleSignalLost}
      - {eval_time: 8m, alertname: GuardianThrottleSignalLost, exp_alerts: *lost}
