# Values that turn on every part of the chart.
image: {repository: example.com/guardian}
imagePullSecrets: [{name: pull}]
commonLabels: {team: payments}
commonAnnotations: {owner: payments}
kafka:
  bootstrapServers: main-kafka-bootstrap:9093
  tls:
    ca: {secretName: main-cluster-ca-cert}
  sasl: {mechanism: SCRAM-SHA-512, secretName: guardian, username: guardian}
watcher:
  replicas: 2
  settings: {max_age: 5m, signal_prefix: shop, exclude: {groups: ["console-*"], topics: scratch}}
  service: {annotations: {note: watcher}}
protect:
  - {group: billing, topic: orders, max_age: 30s, capacity: 0.5}
  - {group: "search-*", topic: orders, max_age: 2m, mode: observe}
gate:
  enabled: true
  routes:
    - {match: "POST /orders/{id}", topics: [orders, "no"], priority: critical, records: 2}
    - {match: "* /*", topics: clicks, priority: low}
  admit: [{topic: "reports-*", max_count: 1000000}]
  allowFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}}]
  kafka:
    sasl: {secretName: gate, username: gate}
consumers:
  billing:
    app: billing:app
    image: {repository: example.com/billing, tag: "1.4"}
    grace: 60
    exactlyOnce: true
    kafka:
      sasl: {secretName: billing, username: billing}
      properties: {message.max.bytes: 8000000, check.crcs: true}
    env:
      DATABASE_URL: {secretKeyRef: {name: database, key: url}}
    resources:
      limits: {memory: 1Gi}
    autoscaling: {enabled: true, group: billing}
  sink:
    app: consumers.sink:app
    replicas: 0
    podDisruptionBudget: {enabled: false}
    envFrom: [{secretRef: {name: sink}}]
    volumes: [{name: scratch, emptyDir: {}}]
    volumeMounts: [{name: scratch, mountPath: /tmp}]
autoscaling:
  indexer: {group: search, minReplicas: 0}
env: {GUARDIAN_LOG_FORMAT: json}
podLabels: {tier: streaming}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: spot, operator: Exists}]
topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}]
strategy: {rollingUpdate: {maxSurge: 1}}
podDisruptionBudget: {enabled: true}
networkPolicy:
  enabled: true
  egress: [{ports: [{port: 9093}]}]
prometheus:
  url: http://prometheus.monitoring:9090
  authenticationRef: {name: prometheus}
  authModes: bearer
serviceMonitor: {enabled: true}
prometheusRule: {enabled: true}
dashboard: {enabled: true}
