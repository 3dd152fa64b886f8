# A watcher of two clusters, with a volume, a password, TLS and notices.
image: {repository: example.com/guardian}
watcher:
  replicas: 2
  persistence: {enabled: true, size: 2Gi, storageClassName: fast}
  password: {secretName: login}
  tls: {secretName: certificate}
  env:
    SLACK_URL: {secretKeyRef: {name: slack, key: url}}
    US_PASSWORD: {secretKeyRef: {name: us, key: password}}
  settings:
    history: {keep: 3d}
    notify: {to: ["${env:SLACK_URL}"], after: 5m, link: "https://guardian.example.com"}
    batch: ["nightly-*"]
    silence: [{group: audit, until: "2030-01-01T08:00Z", reason: migration}]
    clusters:
      eu:
        kafka: {bootstrap.servers: "eu:9092"}
        protect: [{group: billing, topic: orders, max_age: 30s}]
      us:
        kafka: {bootstrap.servers: "us:9092", sasl.password: "${env:US_PASSWORD}"}
        protect: [{group: billing, topic: orders, max_age: 30s}]
        interval: 5s
autoscaling:
  indexer: {group: search, cluster: us, minReplicas: 0}
prometheus: {url: "http://prometheus.monitoring:9090"}
serviceMonitor: {enabled: true}
prometheusRule: {enabled: true}
