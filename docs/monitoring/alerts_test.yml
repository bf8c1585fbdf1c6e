# Run by "promtool test rules". A sample is a minute.
rule_files: [alerts.yml]
tests:
  - name: a healthy job, with short outages and a standby instance, never alerts
    interval: 1m
    input_series:
      - {series: 'up{instance="a", job="dimsink"}', values: 1x30}
      - {series: 'dimflow_job_producer_silent_seconds{instance="a"}', values: 0x30}
      - {series: 'dimflow_job_store_failing{instance="a"}', values: 0x9 1 0x20}
      - {series: 'dimflow_kafka_source_up{instance="a"}', values: 1x9 0 1x20}
      - {series: 'dimflow_last_commit_timestamp_seconds{instance="a"}', values: 0+60x30}
      - {series: 'dimflow_kafka_source_partitions{instance="a"}', values: 4x30}
      - {series: 'dimflow_job_behind_mysql_seconds{instance="a"}', values: 2x4 300x5 2x20}
      - {series: 'dimflow_job_lag_seconds{instance="a"}', values: 0x4 300x5 0x20}
      - {series: 'dimflow_job_rules_age_seconds{instance="a"}', values: 1x30}
      - {series: 'dimflow_job_unmatched_rules{instance="a", source_table="a"}', values: 1x5 stale}
      - {series: 'dimflow_job_owed_age_seconds{instance="a", table="DIM_A"}', values: 0+60x30}
      - {series: 'dimflow_job_upstream_distrusted{instance="a"}', values: 0x4 1x5 0x20}
      - {series: 'dimflow_job_upstream_unwatched{instance="a"}', values: 0x30}
      - {series: 'dimflow_dead_letters_total{instance="a"}', values: 5x30}
      - {series: 'dimflow_kafka_source_revocations_total{instance="a"}', values: 2x30}
      - {series: 'dimflow_job_fact_gaps_total{instance="a"}', values: 2x30}
      - {series: 'dimflow_join_inexact_total{instance="a"}', values: 2x30}
      - {series: 'dimflow_invalidator_other_stores{instance="a"}', values: 0x30}
      - {series: 'dimflow_cache_redis_failing{instance="a"}', values: 0x9 1 0x20}
      - {series: 'dimflow_last_commit_timestamp_seconds{instance="standby"}', values: 0x30}
      - {series: 'dimflow_kafka_source_partitions{instance="standby"}', values: 0x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: each lasting fault fires its alert
    interval: 1m
    input_series:
      - {series: 'up{instance="a", job="dimsink"}', values: 1x4 0x25}
      - {series: 'dimflow_job_producer_silent_seconds{instance="a"}', values: 0x4 10+60x25}
      - {series: 'dimflow_job_store_failing{instance="a"}', values: 0x4 1x25}
      - {series: 'dimflow_kafka_source_up{instance="a"}', values: 1x4 0x25}
      - {series: 'dimflow_last_commit_timestamp_seconds{instance="a"}', values: 0+60x4 240x25}
      - {series: 'dimflow_kafka_source_partitions{instance="a"}', values: 4x30}
      - {series: 'dimflow_job_behind_mysql_seconds{instance="a"}', values: 2x4 90x25}
      - {series: 'dimflow_job_lag_seconds{instance="a"}', values: 0x30}
      - {series: 'dimflow_job_rules_age_seconds{instance="a"}', values: 1x4 60+60x25}
      - {series: 'dimflow_job_bad_rules{instance="a", source_table="a"}', values: 1x30}
      - {series: 'dimflow_job_unmatched_rules{instance="a", source_table="a"}', values: 1x30}
      - {series: 'dimflow_job_owed_age_seconds{instance="a", table="DIM_A"}', values: 3000+60x30}
      - {series: 'dimflow_job_upstream_distrusted{instance="a"}', values: 1x30}
      - {series: 'dimflow_job_upstream_unwatched{instance="a"}', values: 1x30}
      - {series: 'dimflow_dead_letters_total{instance="a"}', values: 0x14 3x15}
      - {series: 'dimflow_kafka_source_revocations_total{instance="a"}', values: 0x14 1x15}
      - {series: 'dimflow_job_fact_gaps_total{instance="a"}', values: 0x14 1x15}
      - {series: 'dimflow_join_inexact_total{instance="a"}', values: 0x14 1x15}
      - {series: 'dimflow_invalidator_other_stores{instance="a"}', values: 1x30}
      - {series: 'dimflow_cache_redis_failing{instance="a"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DimflowJobDown"}', value: 1}
          - {labels: '{alertname="DimflowProducerSilent"}', value: 1}
          - {labels: '{alertname="DimflowStoreFailing"}', value: 1}
          - {labels: '{alertname="DimflowSourceDown"}', value: 1}
          - {labels: '{alertname="DimflowNothingCommitted"}', value: 1}
          - {labels: '{alertname="DimflowBehind"}', value: 1}
          - {labels: '{alertname="DimflowRulesOld"}', value: 1}
          - {labels: '{alertname="DimflowBadRule"}', value: 1}
          - {labels: '{alertname="DimflowUnmatchedRule"}', value: 1}
          - {labels: '{alertname="DimflowWorkOwed"}', value: 1}
          - {labels: '{alertname="DimflowUpstreamDistrusted"}', value: 1}
          - {labels: '{alertname="DimflowUpstreamUnwatched"}', value: 1}
          - {labels: '{alertname="DimflowDeadLetters"}', value: 1}
          - {labels: '{alertname="DimflowFactsLost"}', value: 1}
          - {labels: '{alertname="DimflowJoinInexact"}', value: 1}
          - {labels: '{alertname="DimflowPartitionsTaken"}', value: 1}
          - {labels: '{alertname="DimflowCacheKeysShared"}', value: 1}
          - {labels: '{alertname="DimflowLookupsBypassCache"}', value: 1}

  - name: a job on the binlog, and one with no upstream
    interval: 1m
    input_series:
      - {series: 'dimflow_mysql_source_up{instance="a"}', values: 0x30}
      - {series: 'dimflow_last_commit_timestamp_seconds{instance="a"}', values: 0x30}
      - {series: 'dimflow_job_lag_seconds{instance="b"}', values: 90x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DimflowSourceDown"}', value: 1}
          - {labels: '{alertname="DimflowNothingCommitted"}', value: 1}
          - {labels: '{alertname="DimflowBehind"}', value: 1}
