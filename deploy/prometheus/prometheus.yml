global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - alerts.yml

# Compose's DNS answers a service's name with the address of every replica.
scrape_configs:
  - job_name: scheduler
    dns_sd_configs:
      - {names: [scheduler], type: A, port: 9100, refresh_interval: 10s}

  - job_name: worker
    dns_sd_configs:
      - {names: [worker], type: A, port: 9100, refresh_interval: 10s}

  - job_name: web
    authorization:
      credentials_file: /secrets/web/token
    dns_sd_configs:
      - {names: [web], type: A, port: 8000, refresh_interval: 10s}
