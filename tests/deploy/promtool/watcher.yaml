rule_files: [rules.yaml]
tests:
  - name: two replicas give one alert, and a far deadline or another release gives none
    interval: 1m
    input_series:
      - {series: 'guardian_group_topic_time_to_max_age_seconds{job="g",pod="a",consumergroup="billing",topic="orders"}', values: 280-40x7 0x5}
      - {series: 'guardian_group_topic_time_to_max_age_seconds{job="g",pod="b",consumergroup="billing",topic="orders"}', values: 281-40x7 0x5}
      - {series: 'guardian_group_topic_time_to_max_age_seconds{job="g",pod="a",consumergroup="search",topic="orders"}', values: 900x12}
      - {series: 'guardian_group_topic_time_to_max_age_seconds{job="other",consumergroup="mail",topic="orders"}', values: 0x12}
    alert_rule_test:
      - {eval_time: 1m, alertname: GuardianAboutToGoStale}
      - eval_time: 4m
        alertname: GuardianAboutToGoStale
        exp_alerts:
          - exp_labels: &warning {group: billing, topic: orders, namespace: shop, severity: warning}
            exp_annotations: {summary: Group billing on topic orders passes its max_age in 2m 0s.}
      - eval_time: 10m
        alertname: GuardianAboutToGoStale
        exp_alerts:
          - exp_labels: *warning
            exp_annotations: {summary: Group billing on topic orders is past its max_age.}

  - name: a stalled partition names its own topic
    interval: 1m
    input_series:
      - {series: 'guardian_group_topic_lag_records{job="g",pod="a",consumergroup="billing",topic="orders"}', values: 1200x10}
      - {series: 'guardian_group_topic_lag_records{job="g",pod="b",consumergroup="billing",topic="orders"}', values: 1200x10}
      - {series: 'guardian_group_topic_lag_records{job="g",pod="a",consumergroup="billing",topic="refunds"}', values: 5x10}
      - {series: 'guardian_group_topic_stalled_partitions{job="g",pod="a",consumergroup="billing",topic="orders"}', values: 1x6 0x3}
      - {series: 'guardian_group_topic_stalled_partitions{job="g",pod="b",consumergroup="billing",topic="orders"}', values: 1x6 0x3}
      - {series: 'guardian_group_topic_stalled_partitions{job="g",pod="a",consumergroup="billing",topic="refunds"}', values: 0x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: GuardianStalled
        exp_alerts: &stalled
          - exp_labels: &critical {group: billing, topic: orders, namespace: shop, severity: critical}
            exp_annotations: {summary: "Group billing on topic orders is stalled, with 1200 records waiting."}
      - {eval_time: 8m, alertname: GuardianStalled}

  - name: a group that lost its members is stalled, and one long abandoned is not
    interval: 1m
    input_series:
      - {series: 'guardian_group_topic_lag_records{job="g",consumergroup="billing",topic="orders"}', values: 1200x10}
      - {series: 'guardian_group_verdict{job="g",consumergroup="billing",verdict="no_members"}', values: 0 1x9}
      - {series: 'kafka_consumergroup_members{job="g",consumergroup="billing"}', values: 3 0x9}
      - {series: 'guardian_group_topic_lag_records{job="g",consumergroup="old",topic="orders"}', values: 9000x10}
      - {series: 'guardian_group_verdict{job="g",consumergroup="old",verdict="no_members"}', values: 1x10}
      - {series: 'kafka_consumergroup_members{job="g",consumergroup="old"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 8m, alertname: GuardianStalled, exp_alerts: *stalled}

  - name: retention within the hour, but not for an ignored group
    interval: 1m
    input_series:
      - {series: 'guardian_group_topic_time_to_loss_seconds{job="g",consumergroup="billing",topic="orders"}', values: 3720-60x10}
      - {series: 'guardian_group_topic_time_to_loss_seconds{job="g",consumergroup="console-consumer-7",topic="orders"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 3m, alertname: GuardianAboutToLoseData}
      - eval_time: 7m
        alertname: GuardianAboutToLoseData
        exp_alerts:
          - exp_labels: *critical
            exp_annotations: {summary: Group billing on topic orders may lose unread records to retention in 55m 0s.}

  - name: it fires once no replica has a reading, whether it has lost Kafka or is gone
    interval: 1m
    input_series:
      - {series: 'guardian_watcher_up{job="g",pod="a"}', values: 1 0x20}
      - {series: 'guardian_watcher_up{job="g",pod="b"}', values: 1x6 stale}
      - {series: 'guardian_watcher_up{job="other"}', values: 1x20}
      - {series: 'guardian_group_topic_lag_records{job="g",pod="b",consumergroup="billing",topic="orders"}', values: 40x6 stale}
    alert_rule_test:
      - {eval_time: 6m, alertname: GuardianWatcherBlind}
      - eval_time: 12m
        alertname: GuardianWatcherBlind
        exp_alerts:
          - exp_labels: {namespace: shop, severity: critical}
            exp_annotations:
              summary: >-
                No watcher has a current reading, so no alert on lag can fire.
                Group billing on topic orders last had a lag of 40.

  - name: a group or topic stays unreadable
    interval: 1m
    input_series:
      - {series: 'guardian_watcher_problems{job="g"}', values: 1x20}
      - {series: 'guardian_throttle_errors{job="g",watcher="w"}', values: 2x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: GuardianWatcherHindered}
      - eval_time: 16m
        alertname: GuardianWatcherHindered
        exp_alerts:
          - exp_labels: {namespace: shop, severity: warning}
            exp_annotations: {summary: The watcher cannot read or throttle some groups or topics. Its log names them.}

  - name: a silenced group raises no alert until its silence ends, and a batch job is never stalled
    interval: 1m
    input_series:
      - {series: 'guardian_group_topic_lag_records{job="g",consumergroup="billing",topic="orders"}', values: 1200x20}
      - {series: 'guardian_group_topic_stalled_partitions{job="g",consumergroup="billing",topic="orders"}', values: 1x20}
      - {series: 'guardian_group_silenced{job="g",consumergroup="billing"}', values: 1x9 stale}
      - {series: 'guardian_consumer_assigned_partitions{job="g",group="billing",handler="bill",topic="orders"}', values: 1x20}
      - {series: 'guardian_consumer_holding_seconds{job="g",group="billing",handler="bill",error="OSError"}', values: 900x20}
      - {series: 'guardian_group_topic_lag_records{job="g",consumergroup="nightly",topic="orders"}', values: 1200x20}
      - {series: 'guardian_group_topic_stalled_partitions{job="g",consumergroup="nightly",topic="orders"}', values: 1x20}
      - {series: 'guardian_group_batch{job="g",consumergroup="nightly"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: GuardianStalled}
      - {eval_time: 9m, alertname: GuardianHolding}
      - {eval_time: 16m, alertname: GuardianStalled, exp_alerts: *stalled}
