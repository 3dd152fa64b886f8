{{- /*
The query gives the number of replicas, as the least of three limits:
  lag         one replica for each lagPerReplica records, and at least one while records arrive
  partitions  those of the group's largest topic, since a further member would get none
  downstream  for the chart's own consumers: the current members, unless their metrics show that neither a pool nor
              an outage limits them
It uses the lowest member count of the last two minutes, so that the extra pods of a rollout do not count.
A group that has no members and no known lag gets one replica, since only its commit can make the lag known.
*/ -}}
{{- $targets := list }}
{{- range $name, $workload := include "guardian.workloads" . | fromJson }}
{{- if (.autoscaling).enabled }}
{{- $targets = append $targets (merge (dict "key" (printf "consumers.%s.autoscaling" $name) "deployment" .name "name" .name "labels" .selector "own" true) .autoscaling) }}
{{- end }}
{{- end }}
{{- range $name, $scaling := .Values.autoscaling }}
{{- if gt (len $name) 54 }}{{ fail (printf "autoscaling.%s: KEDA takes no name over 54 characters" $name) }}{{ end }}
{{- $targets = append $targets (merge (dict "key" (printf "autoscaling.%s" $name) "deployment" $name "name" $name) $scaling) }}
{{- end }}
{{- range $targets }}
{{- $scaling := dict "lagPerReplica" 1000 "minReplicas" 1 "maxReplicas" 20 }}
{{- range $key, $value := . }}{{ $_ := set $scaling $key $value }}{{ end }} {{- /* A merge would drop a 0. */}}
{{- $group := required (printf "set %s.group to the consumer group" .key) .group }}
{{- $cluster := include "guardian.series" $ }}
{{- $own := printf "{%s,group=%q}" $cluster $group }}
{{- if and $.Values.watcher.settings.clusters (not (hasKey $.Values.watcher.settings.clusters (.cluster | default ""))) }}
{{- fail (printf "set %s.cluster to one of watcher.settings.clusters" .key) }}
{{- end }}
{{- with .cluster }}{{ $cluster = printf "%s,cluster=%q" $cluster . }}{{ end }}
{{- $watched := printf "{%s,consumergroup=%q}" $cluster $group }}
{{- if gt (int $scaling.minReplicas) (int $scaling.maxReplicas) }}
{{- fail (printf "%s: minReplicas is above maxReplicas" .key) }}
{{- end }}
{{- if not (or $.Values.prometheus.selector (and $.Values.serviceMonitor.enabled $.Values.watcher.enabled)) }}
{{- fail "autoscaling reads the watcher's and the consumers' metrics; enable watcher and serviceMonitor, or set prometheus.selector" }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "guardian.metadata" (dict "root" $ "name" .name "labels" .labels) | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ quote .deployment }}}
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
              ceil(
                (sum(max by (topic) (guardian_group_topic_lag_records{{ $watched }})) > 0
                or max(guardian_group_produce_rate{{ $watched }} > bool 0) or vector(0)) / {{ int $scaling.lagPerReplica }}),
              "limit", "lag", "", "")
            or label_replace(
              max(kafka_topic_partitions{ {{- $cluster -}} } and on (topic) guardian_group_topic_lag_records{{ $watched }}),
              "limit", "partitions", "", "")
            {{- if .own }}
            or label_replace(
              clamp_min(max(min_over_time(kafka_consumergroup_members{{ $watched }}[2m])), 1) unless (
                max(avg by (handler) (avg_over_time(guardian_consumer_pool_limited{{ $own }}[2m]))) < 0.25
                and max(max_over_time(guardian_consumer_breaker_open{{ $own }}[2m])) == 0
                unless max(max_over_time(guardian_consumer_holding_seconds{{ $own }}[2m]))),
              "limit", "downstream", "", "")
            {{- end }}
          ) and count(guardian_group_topic_lag_records{{ $watched }})
          or max(guardian_watcher_up{ {{- $cluster -}} }) == 1 unless max(max_over_time(kafka_consumergroup_members{{ $watched }}[10m])) > 0
{{- end }}
