apiVersion: v2
name: guardian
description: Watches Kafka consumer lag, throttles producers, and runs back-pressured consumers.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [kafka, consumer-lag, back-pressure]
