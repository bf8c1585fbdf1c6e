# Prometheus alerting rules for dimflow. The first expects the scrape job to be named dimsink.
groups:
  - name: dimflow
    rules:
      - alert: DimflowJobDown
        expr: up{job="dimsink"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The job is down.
          description: Read its last message. Nothing is lost while the topic or the binlog reaches back.
      - alert: DimflowProducerSilent
        expr: dimflow_job_producer_silent_seconds > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: MySQL has changes that do not reach the topic.
          description: Start Maxwell, or whatever feeds the topic, again.
      - alert: DimflowStoreFailing
        expr: dimflow_job_store_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Writes to the store or to Redis are failing.
          description: The log names the server. The job resumes by itself, unless Redis answers READONLY for good. Then name the primary, and restart.
      - alert: DimflowSourceDown
        expr: dimflow_kafka_source_up == 0 or dimflow_mysql_source_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Kafka or MySQL does not answer.
          description: Restore it. The job resumes by itself.
      - alert: DimflowNothingCommitted
        expr: time() - dimflow_last_commit_timestamp_seconds > 60 unless dimflow_kafka_source_partitions == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Nothing is being committed.
          description: An idle job commits every second, so it is stuck or paused. Run dimctl status, and read the log.
      - alert: DimflowBehind
        expr: dimflow_job_behind_mysql_seconds > 60 or dimflow_job_lag_seconds > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The store is over a minute behind.
          description: If the dashboard shows the store as always busy, raise -store-writers, or salt the table. Otherwise add an instance.
      - alert: DimflowRulesOld
        expr: dimflow_job_rules_age_seconds > 15
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The job is paused, as its rules may be out of date.
          description: Restore the rules' MySQL, or see what holds up a DDL statement.
      - alert: DimflowBadRule
        expr: dimflow_job_bad_rules > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The rule for {{ $labels.source_table }} is bad."
          description: Correct it as dimctl status says. Its table then heals.
      - alert: DimflowUnmatchedRule
        expr: dimflow_job_unmatched_rules > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The rule for {{ $labels.source_table }} matches nothing."
          description: Correct its source_table, -database or the grants. With no upstream, its table may only be quiet.
      - alert: DimflowWorkOwed
        expr: dimflow_job_owed_age_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} has been owed a check for over an hour."
          description: The log says what it waits for. For a large table, raise -heal-rate. With no upstream, give one, or run dimctl verify -repair.
      - alert: DimflowUpstreamDistrusted
        expr: dimflow_job_upstream_distrusted == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The upstream lacks the stream's newest row.
          description: Point -upstream at the database that the producer reads, or see why the replica or the producer is behind.
      - alert: DimflowUpstreamUnwatched
        expr: dimflow_job_upstream_unwatched == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The upstream's binlog is not followed.
          description: Give its account the grants that the log names. What happened meanwhile is then seen.
      - alert: DimflowDeadLetters
        expr: increase(dimflow_dead_letters_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Records went to the dead letters.
          description: Remove the cause that they give, and run dimctl replay.
      - alert: DimflowFactsLost
        expr: increase(dimflow_job_fact_gaps_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: The stream lost changes, and their facts were not sent.
          description: The log says what was lost. The dimensions heal by themselves, but the facts' readers need that stretch from elsewhere.
      - alert: DimflowJoinInexact
        expr: increase(dimflow_join_inexact_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Facts that were to be joined as of their commit got the rows of a later time.
          description: The log names the dimension that had to be read again, and why. The join is exact again once that has ended.
      - alert: DimflowPartitionsTaken
        expr: increase(dimflow_kafka_source_revocations_total[10m]) > 0
        labels: {severity: info}
        annotations:
          summary: Partitions were taken in the middle of a write.
          description: The changes come again, and late writes change nothing. If it recurs, look for a stuck store or a frozen instance.
      - alert: DimflowCacheKeysShared
        expr: dimflow_invalidator_other_stores > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Two stores share cache keys.
          description: Give each its own -cache-keys, or its own Redis. Java readers cannot tell their entries apart.
      - alert: DimflowLookupsBypassCache
        expr: dimflow_cache_redis_failing == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Lookups cannot use Redis.
          description: Restore Redis. The store takes every lookup meanwhile.
