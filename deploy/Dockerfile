FROM python:3.12.11-slim-bookworm AS base

FROM base AS build
RUN pip install --no-cache-dir uv==0.13.15
WORKDIR /source
COPY pyproject.toml README.md ./
COPY deploy/install.sh deploy/constraints.txt deploy/
COPY dispatcher dispatcher
RUN UV_COMPILE_BYTECODE=1 sh deploy/install.sh python /opt/venv

FROM base
# A new volume takes the owner of the folder that it is first mounted on.
RUN useradd --uid 10001 --no-create-home dispatcher \
 && install -d -o dispatcher /secrets/redis /secrets/web /secrets/grafana
COPY --from=build /opt/venv /opt/venv
WORKDIR /app
COPY handlers handlers
COPY workers workers
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
USER 10001
CMD ["python", "-m", "workers.pool"]
