# docs/deploying.md has examples. values.schema.json refuses a key that is not known.

# --- What runs ---------------------------------------------------------------------------------------------

watcher:
  enabled: true
  replicas: 1 # With `protect`, run 2: the second takes over the budgets within seconds.
  port: 9308
  # Keys of guardian.yaml: groups, topics, exclude, max_age, interval, window, age_budget, partition_metrics, history,
  # notify, batch, silence, clusters, signal_prefix, and name, which is <namespace>.<release> here.
  settings: {}
  # Keeps the history when a pod is replaced. The watcher is then a StatefulSet, with a volume for each replica.
  persistence: {enabled: false, size: 1Gi, storageClassName: ""}
  # Protect the page, the API and the metrics. Prometheus sends the user name, and the watcher takes any.
  password: {secretName: "", passwordKey: password, usernameKey: username}
  # A Secret with tls.crt and tls.key. Prometheus checks for `serverName`, by default <service>.<namespace>.svc.
  tls: {secretName: "", caKey: ca.crt, serverName: ""}
  service:
    type: ClusterIP
    labels: {}
    annotations: {}

# Any rule turns the throttle on.
protect: []
#  - {group: billing, topic: orders, max_age: 30s}

# Applies the budgets to HTTP services and scripts in any language. docs/gate.md has the keys of `routes` and `admit`.
gate:
  enabled: false
  replicas: 2
  port: 9310
  routes: []
  #  - {match: "POST /orders/{id}", topics: [orders], priority: normal, records: 1}
  admit: [] # The topics that scripts may ask for.
  #  - {topic: "reports-*", priority: low, max_count: 1000}
  allowFrom: [] # With networkPolicy.enabled: gateways and scripts that may reach the gate, beside networkPolicy.from.
  service: # Always a ClusterIP, since the gate has no authentication.
    labels: {}
    annotations: {}

# Guardian apps, by name. Only `app` is required.
consumers: {}
#  billing:
#    app: billing:app
#    image: {repository: example.com/shop/billing, tag: "1.4"}
#    replicas: 1
#    port: 9309
#    grace: 25               # seconds to finish and commit at a stop; the pod gets 5 more
#    exactlyOnce: true       # or false; by default, as the app says
#    workingDir: /app        # where the module is; by default, the image's own
#    autoscaling:            # needs KEDA and `prometheus.url`
#      enabled: true
#      group: billing        # the app's consumer group
#      lagPerReplica: 1000
#      minReplicas: 1        # or 0
#      maxReplicas: 20
#      behavior: {}          # as in a HorizontalPodAutoscaler

# Scales Deployments that the chart does not own, in any language, by their names. Needs KEDA and `prometheus.url`.
autoscaling: {}
#  search-indexer: {group: search, lagPerReplica: 1000, minReplicas: 0, maxReplicas: 20}

# --- For every pod -----------------------------------------------------------------------------------------
# `watcher`, `gate` and each consumer may repeat any key of this part. Maps are merged, and lists are replaced.

image:
  repository: "" # Required. Build the Dockerfile, and push it to a registry of yours.
  tag: "" # The chart's appVersion by default.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

kafka:
  bootstrapServers: ""
  tls:
    enabled: false # Either Secret below turns it on too.
    ca: {secretName: "", key: ca.crt}
    client: {secretName: "", certificateKey: tls.crt, privateKeyKey: tls.key}
  sasl:
    mechanism: "" # PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM
    secretName: ""
    passwordKey: password
    usernameKey: username
    username: "" # For a Secret that holds none, such as Strimzi's.
  # Any other client property. One that holds a secret is refused here.
  properties: {}
  # Properties whose values are in Secrets.
  secretProperties: {}
  #  sasl.oauthbearer.client.secret: {name: oauth, key: secret}
  # A whole properties file, for librdkafka or Java. Everything above overrides it.
  # Its security.protocol applies unless you set tls.enabled, or both a SASL mechanism and a TLS Secret.
  propertiesFile: {secretName: "", key: client.properties}

# NAME: text, or NAME: a `valueFrom` such as {secretKeyRef: {name: db, key: url}}
env: {}
envFrom: []
extraArgs: []
volumes: []
volumeMounts: []
listenHost: 0.0.0.0 # "[::]" on an IPv6 cluster

resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}

podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: [] # One without a labelSelector gets the workload's own.
priorityClassName: ""
strategy: {}
podDisruptionBudget:
  enabled: false
  maxUnavailable: 1

serviceAccountName: "" # An existing one, in place of the chart's.
automountServiceAccountToken: false
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# /healthz, which the first two probes request, stays 200 under back-pressure and while Kafka is down.
startupProbe: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
livenessProbe: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
readinessProbe: {periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 3}

# --- For the release ---------------------------------------------------------------------------------------

fullnameOverride: ""
commonLabels: {}
commonAnnotations: {}

serviceAccount:
  create: true
  annotations: {}

networkPolicy:
  enabled: false
  # Who may reach the HTTP ports. Add your Prometheus's namespace.
  from:
    - podSelector: {}
  # With any rule here, pods reach only that and DNS. Cover Kafka and your consumers' downstreams.
  egress: []

prometheus:
  url: "" # The Prometheus that KEDA queries.
  authenticationRef: {} # For KEDA, if Prometheus needs a login: {name: ..., kind: TriggerAuthentication}
  authModes: "" # The kind of login: bearer, basic or tls.
  # Selects this release's series in alerts and scaling. The default suits the ServiceMonitor:
  # namespace="<namespace>",job="<release>"
  selector: ""

serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s
  scrapeTimeout: 10s
  relabelings: []
  metricRelabelings: []

# docs/alerts.md says what each alert and threshold means.
prometheusRule:
  enabled: false
  labels: {}
  alertLabels: {}
  runbookUrl: "" # Where you serve docs/alerts.md.
  ignoredGroups: 'console-consumer-.*|.*\.dlq-replay' # A regular expression.
  alerts:
    GuardianAboutToGoStale: {enabled: true, severity: warning, for: 2m, threshold: 300}
    GuardianStalled: {enabled: true, severity: critical, for: 5m}
    GuardianAboutToLoseData: {enabled: true, severity: critical, for: 2m, threshold: 3600}
    GuardianPoolSaturated: {enabled: true, severity: warning, for: 10m, threshold: 0.5}
    GuardianRefusing: {enabled: true, severity: warning, for: 5m, threshold: 0.05}
    GuardianHolding: {enabled: true, severity: warning, for: 0s, threshold: 300}
    GuardianStuck: {enabled: true, severity: critical, for: 0s, threshold: 60}
    GuardianDeadLetters: {enabled: true, severity: warning, for: 0s, threshold: 0}
    GuardianThrottleSignalLost: {enabled: true, severity: warning, for: 2m}
    GuardianWatcherBlind: {enabled: true, severity: critical, for: 3m}
    GuardianWatcherHindered: {enabled: true, severity: warning, for: 15m}

dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"} # What Grafana's sidecar looks for.
  annotations: {}
