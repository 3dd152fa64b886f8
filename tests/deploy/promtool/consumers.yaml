rule_files: [rules.yaml]
tests:
  - name: a saturated pool names the topic of its own handler
    interval: 1m
    input_series:
      - {series: 'guardian_consumer_pool_limited{job="g",pod="a",group="billing",handler="bill"}', values: 1x20}
      - {series: 'guardian_consumer_pool_limited{job="g",pod="b",group="billing",handler="bill"}', values: 1x20}
      - {series: 'guardian_consumer_pool_limited{job="g",pod="a",group="billing",handler="refund"}', values: 0x8 1 0x10}
      - {series: 'guardian_consumer_assigned_partitions{job="g",pod="a",group="billing",handler="bill",topic="orders"}', values: 4x20}
      - {series: 'guardian_consumer_assigned_partitions{job="g",pod="b",group="billing",handler="bill",topic="orders"}', values: 4x20}
      - {series: 'guardian_consumer_assigned_partitions{job="g",pod="a",group="billing",handler="refund",topic="refunds"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: GuardianPoolSaturated}
      - eval_time: 12m
        alertname: GuardianPoolSaturated
        exp_alerts:
          - exp_labels: &labels {group: billing, topic: orders, handler: bill, namespace: shop, severity: warning}
            exp_annotations: {summary: "Group billing on topic orders waits for a pool 100% of the time, in handler bill."}

  - name: a dead letter from a process that has run for long
    interval: 1m
    input_series:
      - {series: 'guardian_consumer_records_total{job="g",group="billing",handler="bill",outcome="dead_lettered"}', values: 0x30 3x30}
      - {series: 'guardian_consumer_records_total{job="g",group="billing",handler="bill",outcome="handled"}', values: 0+100x60}
      - {series: 'guardian_consumer_assigned_partitions{job="g",group="billing",handler="bill",topic="orders"}', values: 4x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: GuardianDeadLetters}
      - eval_time: 33m
        alertname: GuardianDeadLetters
        exp_alerts: &letters
          - exp_labels: *labels
            exp_annotations: {summary: "Group billing on topic orders has new dead letters: about 3 from handler bill in 15 minutes."}
      - {eval_time: 50m, alertname: GuardianDeadLetters}

  - name: dead letters before a new process's first scrape
    interval: 1m
    input_series:
      - {series: 'guardian_consumer_records_total{job="g",group="billing",handler="bill",outcome="dead_lettered"}', values: _x5 3x30}
      - {series: 'guardian_consumer_assigned_partitions{job="g",group="billing",handler="bill",topic="orders"}', values: _x5 4x30}
    alert_rule_test:
      - {eval_time: 6m, alertname: GuardianDeadLetters, exp_alerts: *letters}
      - {eval_time: 25m, alertname: GuardianDeadLetters}

  - name: an outage is named once, however many replicas it holds
    interval: 1m
    input_series:
      - {series: 'guardian_consumer_holding_seconds{job="g",pod="a",group="billing",handler="bill",fault="downstream",error="ConnectError"}', values: 0+60x9 stale}
      - {series: 'guardian_consumer_holding_seconds{job="g",pod="b",group="billing",handler="bill",fault="downstream",error="ReadError"}', values: 0+59x9 stale}
      - {series: 'guardian_consumer_stuck{job="g",pod="a",group="billing",handler="bill"}', values: 0x12}
      - &assigned {series: 'guardian_consumer_assigned_partitions{job="g",group="billing",handler="bill",topic="orders"}', values: 4x12}
    alert_rule_test:
      - {eval_time: 4m, alertname: GuardianHolding}
      - eval_time: 6m
        alertname: GuardianHolding
        exp_alerts:
          - exp_labels: {<<: *labels, fault: downstream, error: ConnectError}
            exp_annotations: {summary: "Group billing on topic orders has held records for 6m 0s because of ConnectError, in handler bill. They go on once the downstream works; /status has the error."}
      - {eval_time: 6m, alertname: GuardianStuck}
      - {eval_time: 11m, alertname: GuardianHolding}

  - name: a deploy that fails every record names the way out
    interval: 1m
    input_series:
      - {series: 'guardian_consumer_holding_seconds{job="g",group="billing",handler="bill",fault="record",error="KeyError"}', values: 0+60x9}
      - {series: 'guardian_consumer_stuck{job="g",group="billing",handler="bill"}', values: 0 1x9}
      - *assigned
    alert_rule_test:
      - eval_time: 2m
        alertname: GuardianStuck
        exp_alerts:
          - exp_labels: {group: billing, topic: orders, handler: bill, namespace: shop, severity: critical, fault: record, error: KeyError}
            exp_annotations: {summary: "Group billing on topic orders fails every record with KeyError, in handler bill. Roll back or fix the downstream; if the records are bad, set GUARDIAN_DEAD_LETTER_ON=KeyError."}
      - {eval_time: 8m, alertname: GuardianHolding}
