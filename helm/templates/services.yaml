{{- range include "guardian.workloads" . | fromJson }}
{{- $labels := merge dict .selector ((.service).labels | default dict) }}
---
apiVersion: v1
kind: Service
metadata: {{- include "guardian.metadata" (dict "root" $ "name" .name "labels" $labels "annotations" (.service).annotations) | nindent 2 }}
spec:
  {{- with .service }}
  type: {{ .type | default "ClusterIP" }}
  {{- else }}
  clusterIP: None {{- /* A consumer's Service only lets Prometheus find its pods. */}}
  {{- end }}
  {{- if .state }} {{- /* The page and its history are needed most while Kafka is down and no watcher is ready. */}}
  publishNotReadyAddresses: true
  {{- end }}
  selector: {{- toYaml .selector | nindent 4 }}
  ports:
    - {name: http, port: {{ int .port }}, targetPort: http}
{{- end }}
