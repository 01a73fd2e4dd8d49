# For the monitoring profile of docker-compose.yml. Docker's DNS lists every replica of a service.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: wayline-api
    authorization:
      credentials_file: /metrics-key/key
    dns_sd_configs:
      - {names: [api], type: A, port: 8000, refresh_interval: 10s}

  - job_name: wayline-worker
    dns_sd_configs:
      - {names: [worker], type: A, port: 9464, refresh_interval: 10s}
