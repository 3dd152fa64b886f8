rule_files: [rules.yaml]
tests:
  - name: groups of the same name in two clusters are told apart
    interval: 1m
    input_series:
      - {series: 'guardian_group_topic_time_to_max_age_seconds{job="g",cluster="eu",consumergroup="billing",topic="orders"}', values: 0x9}
      - {series: 'guardian_group_topic_time_to_max_age_seconds{job="g",cluster="us",consumergroup="billing",topic="orders"}', values: 0x9}
      - {series: 'guardian_group_silenced{job="g",cluster="eu",consumergroup="billing"}', values: 1x9}
      - {series: 'guardian_group_topic_lag_records{job="g",cluster="eu",consumergroup="search",topic="orders"}', values: 9000x9}
      - {series: 'guardian_group_topic_lag_records{job="g",cluster="us",consumergroup="search",topic="orders"}', values: 1500x9}
    alert_rule_test:
      - eval_time: 5m
        alertname: GuardianAboutToGoStale
        exp_alerts:
          - exp_labels: {cluster: us, group: billing, topic: orders, namespace: shop, severity: warning}
            exp_annotations: {summary: Group billing on topic orders in cluster us is past its max_age.}
    promql_expr_test:
      - {expr: indexers, eval_time: 5m, exp_samples: [{labels: indexers, value: 2}]}

  - name: one cluster is down
    interval: 1m
    input_series:
      - {series: 'guardian_watcher_up{job="g",cluster="eu"}', values: 1x9}
      - {series: 'guardian_watcher_up{job="g",cluster="us"}', values: 1 0x8}
      - {series: 'guardian_throttle_signal_age_seconds{job="g",cluster="eu"}', values: 1x9}
      - {series: 'guardian_group_topic_lag_records{job="g",cluster="eu",consumergroup="search",topic="orders"}', values: 9000x9}
      - {series: 'guardian_group_topic_lag_records{job="g",cluster="us",consumergroup="billing",topic="orders"}', values: 40 stale}
    alert_rule_test:
      - eval_time: 5m
        alertname: GuardianWatcherBlind
        exp_alerts:
          - exp_labels: {cluster: us, namespace: shop, severity: critical}
            exp_annotations:
              summary: >-
                No watcher has a current reading in cluster us, so no alert on lag can fire.
                Group billing on topic orders last had a lag of 40.
      - eval_time: 5m
        alertname: GuardianThrottleSignalLost
        exp_alerts:
          - exp_labels: {cluster: us, group: billing, topic: orders, namespace: shop, severity: warning}
            exp_annotations:
              summary: "Group billing on topic orders in cluster us is not protected: no budget reaches its producers, so they run at full speed."
