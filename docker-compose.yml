# Wayline on one machine, with the demo's agents as its worker. Every port is published on loopback only.
#
#   docker compose up --build --wait                    start; the API is at http://127.0.0.1:8000
#   docker compose up --wait --scale worker=4           run more workers
#   docker compose --profile monitoring up --wait       also Prometheus (port 9090) and Grafana (port 3000)
#   docker compose exec api cat /secrets/api-key        print the API key
#   docker compose exec api cat /secrets/db-password    print the password of the database's user, wayline
#   docker compose down                                 stop; with --volumes, also delete the data and the secrets
#
# API_PORT, KAFKA_PORT, POSTGRES_PORT, PROMETHEUS_PORT and GRAFANA_PORT move the published ports.
# OTEL_EXPORTER_OTLP_ENDPOINT, as the containers can reach it, turns tracing on.

name: wayline

x-settings: &settings
  WAYLINE_DATABASE_URL: postgresql://wayline@postgres:5432/wayline
  WAYLINE_KAFKA_BOOTSTRAP_SERVERS: kafka:9092
  PGPASSFILE: /secrets/pgpass
  OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}

x-wayline: &wayline
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: *settings
  volumes: ["secrets:/secrets:ro"]

services:
  # Makes the API key and the database's password on the first start, and keeps them after that.
  secrets:
    <<: *wayline
    volumes: ["secrets:/secrets"]
    working_dir: /secrets
    command:
      - sh
      - -ec
      - |
        umask 077
        for name in api-key db-password; do
          [ -s "$$name" ] || python -c 'import secrets; print(secrets.token_hex(32))' > "$$name"
        done
        [ -s pgpass ] || echo "postgres:5432:*:wayline:$$(cat db-password)" > pgpass

  postgres:
    image: postgres:18
    command: [postgres, -c, shared_buffers=512MB, -c, max_wal_size=4GB, -c, max_connections=300]
    environment:
      POSTGRES_USER: wayline
      POSTGRES_PASSWORD_FILE: /secrets/db-password
    shm_size: 256mb
    ports: ["127.0.0.1:${POSTGRES_PORT:-15432}:5432"]
    volumes: ["postgres:/var/lib/postgresql", "secrets:/secrets:ro"]
    healthcheck:
      # Over TCP, because the image's first-run set-up answers on the Unix socket and then restarts.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=wayline]
      interval: 5s
      start_period: 60s
    depends_on:
      secrets: {condition: service_completed_successfully}
    restart: unless-stopped

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LISTENERS: INTERNAL://:9092,CONTROLLER://localhost:9093,HOST://:19092
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:9092,HOST://127.0.0.1:${KAFKA_PORT:-19092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    ports: ["127.0.0.1:${KAFKA_PORT:-19092}:19092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:9092"]
      interval: 30s
      timeout: 20s
      start_period: 90s
    stop_grace_period: 30s
    restart: unless-stopped

  migrate:
    <<: *wayline
    command: [wayline, migrate]
    depends_on:
      postgres: {condition: service_healthy}
      kafka: {condition: service_healthy}

  api:
    <<: *wayline
    command: [wayline, api, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *settings
      WAYLINE_API_KEY_FILE: /secrets/api-key
    ports: ["127.0.0.1:${API_PORT:-8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=4)"]
      interval: 5s
      timeout: 5s
      start_period: 30s
    depends_on:
      migrate: {condition: service_completed_successfully}
    restart: unless-stopped

  worker:
    <<: *wayline
    command: [wayline, worker, "wayline.demo:app", --metrics-host, 0.0.0.0, --metrics-port, "9464"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz', timeout=4)"]
      interval: 5s
      timeout: 5s
      start_period: 30s
    # Time to finish the steps in flight and to hand back the rest.
    stop_grace_period: 60s
    depends_on:
      migrate: {condition: service_completed_successfully}
    restart: unless-stopped

  # Gives Prometheus a key that can only read, in a volume that holds no other secret.
  metrics-key:
    <<: *wayline
    profiles: [monitoring]
    volumes: ["secrets:/secrets:ro", "metrics-key:/app"]
    command:
      - sh
      - -ec
      - |
        [ -s key ] && exit
        wayline keys revoke prometheus 2> /dev/null || true
        wayline keys create prometheus --roles read > key
    depends_on:
      migrate: {condition: service_completed_successfully}

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "metrics-key:/metrics-key:ro", "prometheus:/prometheus"]
    depends_on:
      metrics-key: {condition: service_completed_successfully}
    restart: unless-stopped

  # Anybody on this machine may look, and nobody can log in.
  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/wayline.json
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  kafka:
  metrics-key:
  prometheus:
  postgres:
  secrets:
