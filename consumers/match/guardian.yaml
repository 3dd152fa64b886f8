# Under pressure it protects joins, then notifications and ranking, then analytics.
# Joins are critical, and no rule sets refuse_critical. Analytics has no rule, so it may lag.
protect:
  - {group: match.notifications, topic: match.events, max_age: 20s}
  - {group: match.ranking, topic: match.events, max_age: 20s}
