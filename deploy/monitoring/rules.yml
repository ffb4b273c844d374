groups:
  - name: spind
    rules:
      - record: jobid_user:spind_spin_cores:rate5m
        expr: sum by (jobid, user) (rate(spind_thread_seconds_total{state="spin"}[5m]))
      - record: jobid_user:spind_busy_cores:rate5m
        expr: sum by (jobid, user) (rate(spind_thread_seconds_total{state=~"work|spin"}[5m]))
      - record: jobid_user:spind_spin_per_busy:ratio_rate5m
        expr: jobid_user:spind_spin_cores:rate5m / (jobid_user:spind_busy_cores:rate5m > 0)

      - alert: SpindJobMostlySpins
        expr: >
          jobid_user:spind_spin_cores:rate5m{jobid!="none"} > 8
          and jobid_user:spind_spin_per_busy:ratio_rate5m > 0.5
        for: 30m
        labels: {severity: info}
        annotations:
          summary: >-
            Job {{ $labels.jobid }} of {{ $labels.user }} spins on {{ $value | printf "%.0f" }} cores.
            `spinctl report --job {{ $labels.jobid }}` says what to change.
      - alert: SpindJobIsStuck
        expr: max by (jobid, user) (spind_finding_wall_seconds{finding="stuck"}) > 600
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            Job {{ $labels.jobid }} of {{ $labels.user }} has made no progress for {{ $value | humanizeDuration }}.
            `spinctl report --job {{ $labels.jobid }}` says what it waits for.
      - alert: SpindLosesData
        expr: sum by (instance, what) (increase(spind_lost_total[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: spind on {{ $labels.instance }} keeps losing {{ $labels.what }}, so its totals are short.
      - alert: SpindCannotSaveJobs
        expr: spind_save_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: spind on {{ $labels.instance }} cannot save jobs. `spinctl status` says why.
      - alert: SpindCertificateExpires
        expr: spind_certificate_expiry_timestamp_seconds - time() < 30 * 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: The certificate on {{ $labels.instance }} has under 30 days left. Renew it with spind-certs.
      - alert: SpindRefusesItsCertificate
        expr: spind_tls_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: spind on {{ $labels.instance }} cannot use its TLS folder. `spinctl status` says why.
      - alert: SpindDown
        expr: up{job="spind"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: spind on {{ $labels.instance }} does not answer.
