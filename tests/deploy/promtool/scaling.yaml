# `replicas` is the query that KEDA runs. Each value of a series lasts a minute.
rule_files: [rules.yaml]
tests:
  - name: replicas follow the lag up to the partitions of the largest topic, and are not doubled by two watchers
    interval: 1m
    input_series:
      - {series: 'guardian_group_topic_lag_records{job="g",pod="a",consumergroup="billing",topic="orders"}', values: 0 4200 900000 stale}
      - {series: 'guardian_group_topic_lag_records{job="g",pod="b",consumergroup="billing",topic="orders"}', values: 0 4200 900000 stale}
      - {series: 'guardian_group_topic_lag_records{job="g",pod="a",consumergroup="billing",topic="refunds"}', values: 0 100 100 stale}
      - {series: 'kafka_topic_partitions{job="g",topic="orders"}', values: 8x3}
      - {series: 'kafka_topic_partitions{job="g",topic="refunds"}', values: 2x3}
      - {series: 'kafka_topic_partitions{job="g",topic="clicks"}', values: 64x3}
      - &members {series: 'kafka_consumergroup_members{job="g",consumergroup="billing"}', values: 2x10}
      - {series: 'guardian_consumer_pool_limited{job="g",group="billing",handler="bill"}', values: 0x3}
      - {series: 'guardian_consumer_breaker_open{job="g",group="billing",handler="bill"}', values: 0x3}
    promql_expr_test:
      - {expr: replicas, eval_time: 0m, exp_samples: [{labels: replicas, value: 0}]}
      - {expr: replicas, eval_time: 1m, exp_samples: [{labels: replicas, value: 5}]}
      - {expr: replicas, eval_time: 2m, exp_samples: [{labels: replicas, value: 8}]}
      - {expr: replicas, eval_time: 3m, exp_samples: []} # The watcher has no reading, and KEDA changes nothing.

  - name: no replica is added while the pool is the limit, or for a rollout's extra pod
    interval: 1m
    input_series:
      - &lag {series: 'guardian_group_topic_lag_records{job="g",consumergroup="billing",topic="orders"}', values: 900000x10}
      - &partitions {series: 'kafka_topic_partitions{job="g",topic="orders"}', values: 8x10}
      - {series: 'kafka_consumergroup_members{job="g",consumergroup="billing"}', values: 2x2 3 2x6}
      - {series: 'guardian_consumer_pool_limited{job="g",group="billing",handler="bill"}', values: 1x4 0x5}
      - {series: 'guardian_consumer_pool_limited{job="g",group="billing",handler="refund"}', values: 0x10}
      - {series: 'guardian_consumer_breaker_open{job="g",group="billing",handler="bill"}', values: 0x10}
    promql_expr_test:
      - {expr: replicas, eval_time: 2m, exp_samples: [{labels: replicas, value: 2}]}
      - {expr: replicas, eval_time: 3m, exp_samples: [{labels: replicas, value: 2}]}
      - {expr: replicas, eval_time: 9m, exp_samples: [{labels: replicas, value: 8}]}

  - name: no replica is added while every record fails
    interval: 1m
    input_series:
      - *lag
      - *partitions
      - *members
      - {series: 'guardian_consumer_pool_limited{job="g",group="billing",handler="bill"}', values: 0x10}
      - {series: 'guardian_consumer_breaker_open{job="g",group="billing",handler="bill"}', values: 1x10}
    promql_expr_test:
      - {expr: replicas, eval_time: 5m, exp_samples: [{labels: replicas, value: 2}]}

  - name: no replica is added while an error holds records
    interval: 1m
    input_series:
      - *lag
      - *partitions
      - *members
      - {series: 'guardian_consumer_pool_limited{job="g",group="billing",handler="bill"}', values: 0x10}
      - {series: 'guardian_consumer_breaker_open{job="g",group="billing",handler="bill"}', values: 0x10}
      - {series: 'guardian_consumer_holding_seconds{job="g",group="billing",handler="bill",error="KeyError"}', values: 10+60x10}
    promql_expr_test:
      - {expr: replicas, eval_time: 5m, exp_samples: [{labels: replicas, value: 2}]}

  - name: no replica is added while the consumers are not scraped
    interval: 1m
    input_series: [*lag, *partitions, *members]
    promql_expr_test:
      - {expr: replicas, eval_time: 5m, exp_samples: [{labels: replicas, value: 2}]}

  - name: a Deployment in any language goes to zero when nothing waits or arrives, and comes back for one record
    interval: 1m
    input_series:
      - &up {series: 'guardian_watcher_up{job="g"}', values: 1x20}
      - {series: 'guardian_group_topic_lag_records{job="g",consumergroup="search",topic="orders"}', values: 0 0 1 900000}
      - {series: 'guardian_group_produce_rate{job="g",consumergroup="search"}', values: 5 0 0 0}
      - {series: 'kafka_consumergroup_members{job="g",consumergroup="search"}', values: 1 0 0 0}
      - *partitions
    promql_expr_test:
      - {expr: indexers, eval_time: 0m, exp_samples: [{labels: indexers, value: 1}]}
      - {expr: indexers, eval_time: 1m, exp_samples: [{labels: indexers, value: 0}]}
      - {expr: indexers, eval_time: 2m, exp_samples: [{labels: indexers, value: 1}]}
      - {expr: indexers, eval_time: 3m, exp_samples: [{labels: indexers, value: 8}]}

  - name: a consumer of the chart comes back from zero, though it has no metrics
    interval: 1m
    input_series:
      - *lag
      - *partitions
      - {series: 'kafka_consumergroup_members{job="g",consumergroup="billing"}', values: 0x10}
    promql_expr_test:
      - {expr: replicas, eval_time: 5m, exp_samples: [{labels: replicas, value: 1}]}

  - name: a group with no commits gets a replica, and one with members whose lag is unknown stays as it is
    interval: 1m
    input_series: [*up, *members]
    promql_expr_test:
      - {expr: indexers, eval_time: 5m, exp_samples: [{labels: indexers, value: 1}]}
      - {expr: replicas, eval_time: 5m, exp_samples: []}
