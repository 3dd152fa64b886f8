{{/*
Each alert's query and summary, by name. `silencedOn` has the labels by which a silenced group is left out of it.

Every replica of the watcher exports the same series, so they are reduced by min or max before any sum. The
watcher's label `consumergroup` becomes `group`, to match the consumers' and the throttle's metrics.
*/}}
{{- define "guardian.alerts" -}}
{{- $own := include "guardian.series" . -}}
{{- $watched := printf "%s,consumergroup!~%q" $own .Values.prometheusRule.ignoredGroups -}}
{{- $asGroup := `"group", "$1", "consumergroup", "(.*)"` -}}
{{- $topics := printf "max by (group, handler, topic) (max_over_time(guardian_consumer_assigned_partitions{%s}[15m]) > bool 0)" $own -}}
{{- $where := "{{ with $labels.cluster }} in cluster {{ . }}{{ end }}" -}}
{{- $who := print "Group {{ $labels.group }} on topic {{ $labels.topic }}" $where -}}
{{- $threshold := dict -}}
{{- range $name, $alert := .Values.prometheusRule.alerts }}{{ $_ := set $threshold $name (toJson $alert.threshold) }}{{ end -}}

GuardianPoolSaturated:
  silencedOn: group
  summary: >-
    {{ $who }} waits for a pool {{ "{{ $value | humanizePercentage }}" }} of the time,
    in handler {{ "{{ $labels.handler }}" }}.
  expr: |
    (avg by (group, handler) (avg_over_time(guardian_consumer_pool_limited{ {{- $own -}} }[5m])) > {{ $threshold.GuardianPoolSaturated }})
    * on (group, handler) group_right () {{ $topics }}

{{/* The error may change from one retry to the next, so these take the one that has lasted longest, with no `for`. */}}
{{- $holds := printf `guardian_consumer_holding_seconds{%s}` $own }}
{{- $longest := printf `topk by (group, handler) (1, max by (group, handler, fault, error) (%s))` $holds }}
{{- $stuck := printf `guardian_consumer_stuck{%s} == 1` $own }}
GuardianHolding:
  silencedOn: group
  summary: >-
    {{ $who }} has held records for {{ "{{ $value | humanizeDuration }}" }} because of {{ "{{ $labels.error }}" }},
    in handler {{ "{{ $labels.handler }}" }}. They go on once the downstream works; /status has the error.
  expr: |
    {{ $topics }} * on (group, handler) group_left (fault, error) (
      {{ $longest }} > {{ $threshold.GuardianHolding }} unless on (group, handler) {{ $stuck }}
    )

GuardianStuck:
  silencedOn: group
  summary: >-
    {{ $who }} fails every record with {{ "{{ $labels.error }}" }}, in handler {{ "{{ $labels.handler }}" }}.
    Roll back or fix the downstream; if the records are bad, set GUARDIAN_DEAD_LETTER_ON={{ "{{ $labels.error }}" }}.
  expr: |
    {{ $topics }} * on (group, handler) group_left (fault, error) (
      {{ $longest }} > {{ $threshold.GuardianStuck }} and on (group, handler) {{ $stuck }}
    )

{{/* increase() misses what a new process counted before its first scrape, so a new series counts in full. */}}
{{- $letters := printf `guardian_consumer_records_total{%s,outcome="dead_lettered"}` $own }}
GuardianDeadLetters:
  silencedOn: group
  summary: >-
    {{ $who }} has new dead letters: about {{ `{{ $value | printf "%.0f" }}` }}
    from handler {{ "{{ $labels.handler }}" }} in 15 minutes.
  expr: |
    (
      sum by (group, handler) (
        (max_over_time({{ $letters }}[15m]) unless max_over_time({{ $letters }}[1h] offset 15m))
        or increase({{ $letters }}[15m])
      ) > {{ $threshold.GuardianDeadLetters }}
    ) * on (group, handler) group_right () {{ $topics }}

{{- if .Values.watcher.enabled }}

GuardianAboutToGoStale:
  silencedOn: cluster, group
  summary: >-
    {{ $who }} {{ "{{ if $value }}passes its max_age in {{ $value | humanizeDuration }}{{ else }}is past its max_age{{ end }}" }}.
  expr: |
    min by (cluster, group, topic) (label_replace(guardian_group_topic_time_to_max_age_seconds{ {{- $watched -}} }, {{ $asGroup }}))
    < {{ $threshold.GuardianAboutToGoStale }}

{{/* An empty group never has the verdict stalled, so also fire for one that had members within a day. */}}
GuardianStalled:
  silencedOn: cluster, group
  summary: >-
    {{ $who }} is stalled, with {{ `{{ $value | printf "%.0f" }}` }} records waiting.
  expr: |
    max by (cluster, group, topic) (label_replace(
      guardian_group_topic_lag_records{ {{- $watched -}} } > 0 and (
        guardian_group_topic_stalled_partitions{ {{- $watched -}} } > 0
        or (
          guardian_group_topic_lag_records{ {{- $watched -}} }
          and on (cluster, consumergroup) guardian_group_verdict{ {{- $watched -}} ,verdict="no_members"} == 1
          and on (cluster, consumergroup) max_over_time(kafka_consumergroup_members{ {{- $watched -}} }[1d]) > 0
        )
      ) unless on (cluster, consumergroup) guardian_group_batch{ {{- $own -}} }, {{ $asGroup }}))

GuardianAboutToLoseData:
  silencedOn: cluster, group
  summary: >-
    {{ $who }} may lose unread records to retention
    {{ "{{ if $value }}in {{ $value | humanizeDuration }}{{ else }}now, or already has{{ end }}" }}.
  expr: |
    min by (cluster, group, topic) (label_replace(guardian_group_topic_time_to_loss_seconds{ {{- $watched -}} }, {{ $asGroup }}))
    < {{ $threshold.GuardianAboutToLoseData }}

{{/* A single alert that names the worst groups last seen. One per group would be thousands on a large cluster. */}}
{{- $lastSeen := printf "sort_desc(topk(5, max by (cluster, consumergroup, topic) (last_over_time(guardian_group_topic_lag_records{%s}[1h])) unless on (cluster) guardian_watcher_up{%s} == 1))" $watched $own }}
GuardianWatcherBlind:
  summary: >-
    No watcher has a current reading{{ $where }}, so no alert on lag can fire.
    {{- printf "{{ range query %q }}" $lastSeen }} Group {{ "{{ .Labels.consumergroup }}" }} on topic
    {{ `{{ .Labels.topic }} last had a lag of {{ .Value | printf "%.0f" }}.{{ end }}` }}
  expr: |
    1 - max by (cluster) (guardian_watcher_up{ {{- $own -}} }) == 1 or absent(max(guardian_watcher_up{ {{- $own -}} }))

GuardianWatcherHindered:
  summary: The watcher cannot read or throttle some groups or topics{{ $where }}. Its log names them.
  expr: |
    min by (cluster) (guardian_watcher_problems{ {{- $own -}} }) > 0 or max by (cluster) (guardian_throttle_errors{ {{- $own -}} }) > 0

{{- end }}
{{- with include "guardian.rules" . | fromJsonArray }}

{{- $rate := "sum by (cluster, topic) (max by (cluster, topic, priority) (avg_over_time(guardian_throttle_%s_records_per_second{%s}[2m])))" }}

GuardianRefusing:
  silencedOn: cluster, group
  summary: >-
    Producers refuse {{ "{{ $value | humanizePercentage }}" }} of the records for topic {{ "{{ $labels.topic }}" }}{{ $where }},
    {{ "{{ if $labels.group }}to keep group {{ $labels.group }} fresh{{ else }}under an override{{ end }}" }}.
  expr: |
    (
      {{ printf $rate "refused" $own }} / (
        {{ printf $rate "refused" $own }}
        + {{ printf $rate "admitted" $own }}
      ) > {{ $threshold.GuardianRefusing }}
    ) * on (cluster, topic) group_right () max by (cluster, group, topic) (max_over_time(guardian_throttle_engaged{ {{- $own -}} ,mode="enforce"}[2m]) == 1)

{{/* Either no replica publishes (the labels then come from `protect`), or a producer receives no budget. */}}
GuardianThrottleSignalLost:
  summary: >-
    {{ $who }} is not protected: no budget reaches its producers, so they run at full speed.
  expr: |
    (
      {{- range $index, $rule := . }}
      {{ if $index }}or {{ end }}label_replace(label_replace(label_replace(vector(1), "cluster", {{ quote .cluster }}, "", ""), "group", {{ replace "$" "$$" .group | quote }}, "", ""), "topic", {{ quote .topic }}, "", "")
      {{- end }}
    ) unless on ({{ if $.Values.watcher.settings.clusters }}cluster{{ end }}) guardian_throttle_signal_age_seconds{ {{- $own -}} } < 15
    or max by (cluster, group, topic) (guardian_throttle_engaged{ {{- $own -}} ,group!=""} >= bool 0)
    and on (topic) guardian_producer_signal_lost == 1

{{- end }}
{{- end -}}
