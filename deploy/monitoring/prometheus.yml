# Merge this into Prometheus's own settings. Paths are relative to that file.
rule_files:
  - rules.yml

scrape_configs:
  - job_name: spind
    scrape_interval: 30s
    # For metrics_need_certificate = true. Without it, drop `scheme` and `tls_config`.
    scheme: https
    tls_config:
      ca_file: tls/ca.pem
      cert_file: tls/cert.pem
      key_file: tls/key.pem
    static_configs:
      - targets: ["node01:9518", "node02:9518"]
