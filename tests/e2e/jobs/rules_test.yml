# For `promtool test rules`: each alert fires, and a near miss does not.
rule_files: [../../../deploy/monitoring/rules.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'spind_thread_seconds_total{jobid="1",user="u",state="spin",instance="a"}', values: 0+360x60}
      - {series: 'spind_thread_seconds_total{jobid="1",user="u",state="spin",instance="b"}', values: 0+360x60}
      - {series: 'spind_thread_seconds_total{jobid="1",user="u",state="work",instance="a"}', values: 0+240x60}
      - {series: 'spind_thread_seconds_total{jobid="1",user="u",state="blocked",instance="a"}', values: 0+9000x60}
      - {series: 'spind_thread_seconds_total{jobid="2",user="u",state="spin",instance="a"}', values: 0+600x60}
      - {series: 'spind_thread_seconds_total{jobid="2",user="u",state="work",instance="a"}', values: 0+1800x60}
      - {series: 'spind_thread_seconds_total{jobid="3",user="u",state="spin",instance="a"}', values: 0+60x60}
      - {series: 'spind_lost_total{what="samples",instance="a"}', values: 0+1x60}
      - {series: 'spind_lost_total{what="samples",instance="b"}', values: 0 5x59}
      - {series: 'spind_finding_wall_seconds{jobid="1",user="u",finding="stuck"}', values: 0+60x60}
      - {series: 'spind_finding_wall_seconds{jobid="2",user="u",finding="stuck"}', values: 30x60}
      - {series: 'spind_finding_wall_seconds{jobid="3",user="u",finding="gil"}', values: 0+60x60}
      - {series: 'spind_save_failing{instance="a"}', values: 1x60}
      - {series: 'spind_save_failing{instance="b"}', values: 0x60}
      - {series: 'spind_certificate_expiry_timestamp_seconds{instance="a"}', values: 2592000x60}
      - {series: 'spind_certificate_expiry_timestamp_seconds{instance="b"}', values: 2600000x60}
      - {series: 'spind_tls_failing{instance="a"}', values: 1x60}
      - {series: 'spind_tls_failing{instance="b"}', values: 0x60}
      - {series: 'up{job="spind",instance="a"}', values: 1x60}
      - {series: 'up{job="spind",instance="b"}', values: 0x60}
    promql_expr_test:
      - expr: jobid_user:spind_spin_per_busy:ratio_rate5m + 0
        eval_time: 10m
        exp_samples:
          - {labels: '{jobid="1",user="u"}', value: 0.75}
          - {labels: '{jobid="2",user="u"}', value: 0.25}
          - {labels: '{jobid="3",user="u"}', value: 1}
    alert_rule_test:
      - {alertname: SpindJobMostlySpins, eval_time: 20m}
      - alertname: SpindJobMostlySpins
        eval_time: 50m
        exp_alerts:
          - exp_labels: {jobid: "1", user: u, severity: info}
            exp_annotations:
              summary: Job 1 of u spins on 12 cores. `spinctl report --job 1` says what to change.
      - alertname: SpindJobIsStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {jobid: "1", user: u, severity: warning}
            exp_annotations:
              summary: Job 1 of u has made no progress for 20m 0s. `spinctl report --job 1` says what it waits for.
      - alertname: SpindLosesData
        eval_time: 50m
        exp_alerts:
          - exp_labels: {instance: a, what: samples, severity: warning}
            exp_annotations: {summary: "spind on a keeps losing samples, so its totals are short."}
      - alertname: SpindCannotSaveJobs
        eval_time: 50m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: spind on a cannot save jobs. `spinctl status` says why.}
      - alertname: SpindCertificateExpires
        eval_time: 50m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: The certificate on a has under 30 days left. Renew it with spind-certs.}
      - alertname: SpindRefusesItsCertificate
        eval_time: 50m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: spind on a cannot use its TLS folder. `spinctl status` says why.}
      - alertname: SpindDown
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: spind, instance: b, severity: warning}
            exp_annotations: {summary: spind on b does not answer.}
