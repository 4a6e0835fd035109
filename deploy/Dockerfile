# No image runs as root, and a clone's files may be readable by their owner alone. So whatever is
# read at run time is copied in with --chmod, and nothing is mounted from the clone.

FROM redis:7.4.6-alpine AS redis
COPY --chmod=755 deploy/redis.conf /etc/redis/redis.conf

FROM prom/prometheus:v3.5.0 AS prometheus
COPY --chmod=755 deploy/prometheus /etc/prometheus

FROM grafana/grafana:12.1.1 AS grafana
COPY --chmod=755 deploy/grafana/datasource.yml /etc/grafana/provisioning/datasources/dispatcher.yml
COPY --chmod=755 deploy/grafana/provider.yml /etc/grafana/provisioning/dashboards/dispatcher.yml
COPY --chmod=755 deploy/grafana/dashboards /etc/grafana/dashboards

FROM python:3.12.11-slim-bookworm AS base

FROM base AS build
RUN pip install --no-cache-dir uv==0.13.15
WORKDIR /source
COPY pyproject.toml README.md ./
COPY deploy/install.sh deploy/constraints.txt deploy/
COPY dispatcher dispatcher
RUN UV_COMPILE_BYTECODE=1 sh deploy/install.sh python /opt/venv

FROM base AS app
# A new volume takes the owner of the folder that it is first mounted on.
RUN useradd --uid 10001 --no-create-home dispatcher \
 && install -d -o dispatcher /secrets/redis /secrets/web /secrets/grafana /secrets/shepherd
COPY --from=build /opt/venv /opt/venv
WORKDIR /app
COPY --chmod=755 handlers handlers
COPY --chmod=755 workers workers
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
USER 10001
CMD ["python", "-m", "workers.pool"]
