# See docs/deployment.md.
name: dispatcher

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile

x-image: &image
  <<: *service
  build: *build
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

x-redis-environment: &redis-environment
  DISPATCHER_URL: redis://redis:6379/0
  DISPATCHER_NAMESPACE: ${DISPATCHER_NAMESPACE:-default}
  REDIS_PASSWORD_FILE: /secrets/redis/password

x-process: &process
  <<: *image
  environment:
    <<: *redis-environment
    DISPATCHER_DRAIN: 25s
    SHEPHERD_REPOSITORY: ${SHEPHERD_REPOSITORY:-}
    SHEPHERD_API_URL: ${SHEPHERD_API_URL:-}
    SHEPHERD_TOKEN_FILE: /secrets/shepherd/token
    SHEPHERD_MERGE: ${SHEPHERD_MERGE:-}
    SHEPHERD_MERGE_METHOD: ${SHEPHERD_MERGE_METHOD:-}
    SHEPHERD_WEBHOOK: ${SHEPHERD_WEBHOOK:-}
  # Longer than the drain, and the few seconds in which a worker then hands back what is unfinished.
  stop_grace_period: 40s
  volumes:
    - redis-secret:/secrets/redis:ro
    - shepherd-secret:/secrets/shepherd:ro
  depends_on:
    redis:
      condition: service_healthy

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 30s

services:
  secrets:
    <<: *image
    command: [python, -m, workers.first_start, /secrets]
    restart: "no"
    network_mode: none
    environment:
      # Only whether it is set: the token itself would show in `docker inspect`.
      EXPECT_SHEPHERD_TOKEN: ${SHEPHERD_TOKEN:+yes}
    volumes:
      - redis-secret:/secrets/redis
      - web-secret:/secrets/web
      - grafana-secret:/secrets/grafana
      - shepherd-secret:/secrets/shepherd

  redis:
    <<: *service
    build: {<<: *build, target: redis}
    command: [redis-server, /etc/redis/redis.conf]
    volumes:
      - redis-secret:/secrets/redis:ro
      - redis-data:/data
    healthcheck:
      <<: *health
      interval: 2s
      start_period: 2m
      test:
        - CMD-SHELL
        - REDISCLI_AUTH=$$(cat /secrets/redis/password) redis-cli -p 6379 ping | grep -q PONG
    depends_on: &after-secrets
      secrets:
        condition: service_completed_successfully

  scheduler:
    <<: *process
    command: [python, -m, workers.scheduler, --metrics-host, 0.0.0.0, --metrics-port, "9100"]
    deploy:
      replicas: 2
    healthcheck: &readiness
      <<: *health
      test: [CMD, python, -m, workers.health, "http://127.0.0.1:9100/readyz"]

  worker:
    <<: *process
    command: [python, -m, workers.pool, --metrics-host, 0.0.0.0, --metrics-port, "9100"]
    deploy:
      replicas: 2
    healthcheck: *readiness

  arq-worker:
    <<: *process
    command: [python, -m, workers.arq_worker]
    environment: *redis-environment
    volumes:
      - redis-secret:/secrets/redis:ro
    healthcheck:
      <<: *health
      test: [CMD, python, -m, workers.arq_worker, --check]

  web:
    <<: *process
    command: [python, -m, workers.web, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *redis-environment
      WEB_TOKEN_FILE: /secrets/web/token
    ports: ["127.0.0.1:${WEB_PORT:-8000}:8000"]
    volumes:
      - redis-secret:/secrets/redis:ro
      - web-secret:/secrets/web:ro
    healthcheck:
      <<: *health
      test: [CMD, python, -m, workers.health, "http://127.0.0.1:8000/readyz"]

  prometheus:
    <<: *service
    build: {<<: *build, target: prometheus}
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - web-secret:/secrets/web:ro
      - prometheus-data:/prometheus
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
    depends_on: *after-secrets

  grafana:
    <<: *service
    build: {<<: *build, target: grafana}
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/grafana/password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/dispatcher.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - grafana-secret:/secrets/grafana:ro
      - grafana-data:/var/lib/grafana
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
    depends_on: *after-secrets

volumes:
  redis-data:
  prometheus-data:
  grafana-data:
  redis-secret:
  web-secret:
  grafana-secret:
  shepherd-secret:
