{{- /*
The query gives the number of replicas, as the least of three limits:
  lag         one replica for each lagPerReplica records
  partitions  those of the group's largest topic, since a further member would get none
  downstream  the current members, unless the consumers' metrics show that neither a pool nor an outage limits them
It uses the lowest member count of the last two minutes, so that the extra pods of a rollout do not count.
*/ -}}
{{- range $name, $workload := include "guardian.workloads" . | fromJson }}
{{- if (.autoscaling).enabled }}
{{- $scaling := mergeOverwrite (dict "lagPerReplica" 1000 "minReplicas" 1 "maxReplicas" 20) .autoscaling }}
{{- $group := required (printf "set consumers.%s.autoscaling.group to the app's consumer group" $name) $scaling.group }}
{{- $watched := printf "{%s,consumergroup=%q}" (include "guardian.series" $) $group }}
{{- $own := printf "{%s,group=%q}" (include "guardian.series" $) $group }}
{{- if gt (int $scaling.minReplicas) (int $scaling.maxReplicas) }}
{{- fail (printf "consumers.%s.autoscaling: minReplicas is above maxReplicas" $name) }}
{{- end }}
{{- if not (or $.Values.prometheus.selector (and $.Values.serviceMonitor.enabled $.Values.watcher.enabled)) }}
{{- fail "autoscaling reads the watcher's and the consumers' metrics; enable watcher and serviceMonitor, or set prometheus.selector" }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "guardian.metadata" (dict "root" $ "name" .name "labels" .selector) | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ quote .name }}}
  minReplicaCount: {{ int $scaling.minReplicas }}
  maxReplicaCount: {{ int $scaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      {{- with $scaling.behavior }}
      behavior: {{- toYaml . | nindent 8 }}
      {{- else }}
      {{- /* Each step is a rebalance, and the pools need time to show its effect. */}}
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 30
          policies: [{type: Percent, value: 100, periodSeconds: 120}]
        scaleDown:
          stabilizationWindowSeconds: 300
          policies: [{type: Pods, value: 1, periodSeconds: 120}]
      {{- end }}
  triggers:
    - type: prometheus
      metricType: AverageValue
      {{- with $.Values.prometheus.authenticationRef }}
      authenticationRef: {{ toJson . }}
      {{- end }}
      metadata:
        serverAddress: {{ required "autoscaling needs prometheus.url" $.Values.prometheus.url | quote }}
        {{- with $.Values.prometheus.authModes }}
        authModes: {{ quote . }}
        {{- end }}
        threshold: "1"
        {{- /* Without a current reading the query is empty. KEDA would treat that as 0, and scale down. */}}
        ignoreNullValues: "false"
        query: |
          min(
            label_replace(
              ceil(sum(max by (topic) (guardian_group_topic_lag_records{{ $watched }})) / {{ int $scaling.lagPerReplica }}),
              "limit", "lag", "", "")
            or label_replace(
              max(kafka_topic_partitions{ {{- include "guardian.series" $ -}} } and on (topic) guardian_group_topic_lag_records{{ $watched }}),
              "limit", "partitions", "", "")
            or label_replace(
              max(min_over_time(kafka_consumergroup_members{{ $watched }}[2m])) unless (
                max(avg by (handler) (avg_over_time(guardian_consumer_pool_limited{{ $own }}[2m]))) < 0.25
                and max(max_over_time(guardian_consumer_breaker_open{{ $own }}[2m])) == 0
                unless max(max_over_time(guardian_consumer_holding_seconds{{ $own }}[2m]))),
              "limit", "downstream", "", "")
          ) and count(guardian_group_topic_lag_records{{ $watched }})
{{- end }}
{{- end }}
