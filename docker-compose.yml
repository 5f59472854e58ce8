# Toolweir on PostgreSQL and Celery:
#
#   echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" >> .env
#   docker compose up
#
# The web service prints a one-time link for creating the first admin. Unless you set the two keys below, they are
# generated into the `data` volume: back it up with the database, or the upstreams' credentials cannot be read.
name: toolweir

x-toolweir: &toolweir
  build:
    context: .
    args: [HTTP_PROXY, HTTPS_PROXY, NO_PROXY, http_proxy, https_proxy, no_proxy]
  restart: unless-stopped
  init: true
  stop_grace_period: 30s
  environment:
    DATABASE_URL: postgres://toolweir@postgres/toolweir
    # Outside the URL, a password needs no escaping.
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it in .env, for example to the output of "openssl rand -hex 24"}
    CELERY_BROKER_URL: redis://redis:6379/0
    TOOLWEIR_PUBLIC_URL: ${TOOLWEIR_PUBLIC_URL:-http://localhost:8000}
    TOOLWEIR_ALLOWED_ORIGINS: ${TOOLWEIR_ALLOWED_ORIGINS:-}
    TOOLWEIR_ALLOWED_UPSTREAMS: ${TOOLWEIR_ALLOWED_UPSTREAMS:-}
    TOOLWEIR_APPROVED_SERVERS: ${TOOLWEIR_APPROVED_SERVERS:-}
    TOOLWEIR_TRUST_PROXY_DNS: ${TOOLWEIR_TRUST_PROXY_DNS:-}
    # In .env, this names a file on the host, which is mounted below.
    TOOLWEIR_CA_FILE: ${TOOLWEIR_CA_FILE:+/etc/toolweir/authorities}
    TOOLWEIR_EMAIL_URL: ${TOOLWEIR_EMAIL_URL:-}
    TOOLWEIR_APPROVAL_WAIT: ${TOOLWEIR_APPROVAL_WAIT:-}
    TOOLWEIR_SOLO: ${TOOLWEIR_SOLO:-}
    TOOLWEIR_SSO_URL: ${TOOLWEIR_SSO_URL:-}
    TOOLWEIR_SSO_CLIENT_ID: ${TOOLWEIR_SSO_CLIENT_ID:-}
    TOOLWEIR_SSO_CLIENT_SECRET: ${TOOLWEIR_SSO_CLIENT_SECRET:-}
    TOOLWEIR_MODEL: ${TOOLWEIR_MODEL:-}
    TOOLWEIR_MODEL_URL: ${TOOLWEIR_MODEL_URL:-}
    TOOLWEIR_MODEL_KEY: ${TOOLWEIR_MODEL_KEY:-}
    TOOLWEIR_EMBEDDINGS: ${TOOLWEIR_EMBEDDINGS:-}
    TOOLWEIR_EMBEDDINGS_URL: ${TOOLWEIR_EMBEDDINGS_URL:-}
    TOOLWEIR_EMBEDDINGS_KEY: ${TOOLWEIR_EMBEDDINGS_KEY:-}
    TOOLWEIR_KEEP_PAYLOAD_DAYS: ${TOOLWEIR_KEEP_PAYLOAD_DAYS:-}
    TOOLWEIR_KEEP_CALL_DAYS: ${TOOLWEIR_KEEP_CALL_DAYS:-}
    TOOLWEIR_LOG_EVENTS: ${TOOLWEIR_LOG_EVENTS:-}
    TOOLWEIR_LOG_FORMAT: ${TOOLWEIR_LOG_FORMAT:-json}
    OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}
    # With no value, these are passed on only when they are set.
    HTTP_PROXY:
    HTTPS_PROXY:
    NO_PROXY:
    http_proxy:
    https_proxy:
    no_proxy:
    OTEL_EXPORTER_OTLP_HEADERS:
    OTEL_RESOURCE_ATTRIBUTES:
    OTEL_SERVICE_NAME:
    OTEL_TRACES_SAMPLER:
    OTEL_TRACES_SAMPLER_ARG:
    FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-127.0.0.1}
    TOOLWEIR_SECRET_KEY: ${TOOLWEIR_SECRET_KEY:-}
    TOOLWEIR_ENCRYPTION_KEYS: ${TOOLWEIR_ENCRYPTION_KEYS:-}
    # Tells the worker that the console is not on loopback only, so that it applies the same rules to upstreams.
    _TOOLWEIR_HOST: 0.0.0.0
  volumes:
    - data:/data
    - {type: bind, source: "${TOOLWEIR_CA_FILE:-/dev/null}", target: /etc/toolweir/authorities, read_only: true}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  web:
    <<: *toolweir
    command: toolweir serve --host 0.0.0.0 --port 8000 --workers 2
    # Only this machine can reach it. Put a proxy with TLS in front, and set TOOLWEIR_PUBLIC_URL to its address.
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}

  # To run the gateway apart from the console: add `--only console` to the command of `web`, have the proxy send /mcp
  # to port 8001, and run `docker compose --profile apart up`.
  gateway:
    <<: *toolweir
    profiles: [apart]
    command: toolweir serve --host 0.0.0.0 --port 8000 --workers 2 --only gateway
    ports: ["127.0.0.1:8001:8000"]
    depends_on:
      web: {condition: service_healthy}

  worker:
    <<: *toolweir
    command: celery --app console.celery worker
    # The web service migrates the database before it turns healthy.
    depends_on:
      web: {condition: service_healthy}
    healthcheck:
      test: ["CMD-SHELL", "celery --app console.celery inspect ping --destination celery@$$(hostname)"]
      interval: 60s
      timeout: 20s
      start_period: 30s

  beat:
    <<: *toolweir
    command: celery --app console.celery beat --schedule /tmp/beat-schedule
    depends_on:
      web: {condition: service_healthy}
    # Beat saves its schedule every few minutes while it sends tasks.
    healthcheck:
      test: ["CMD-SHELL", "find /tmp -maxdepth 1 -name 'beat-schedule*' -mmin -30 | grep -q ."]
      interval: 60s
      start_period: 30s

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: toolweir
      POSTGRES_PASSWORD: *password
    # Each web process uses up to 100.
    command: ["postgres", "-c", "max_connections=250"]
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "toolweir"]
      interval: 5s
      retries: 12

  redis:
    image: redis:7-alpine
    restart: unless-stopped
    # Jobs are sweeps that run again, so the queue needs no disk.
    command: ["redis-server", "--save", ""]
    healthcheck:
      test: ["CMD", "redis-cli", "ping"]
      interval: 5s
      retries: 12

volumes:
  data:
  postgres:
