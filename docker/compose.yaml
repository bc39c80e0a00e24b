# docs/install.md says how to start it.
name: acclimate

x-acclimate: &acclimate
  build: {context: .., dockerfile: docker/Dockerfile, args: [HTTP_PROXY, HTTPS_PROXY, NO_PROXY]}
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  # All that it sets is passed on, and nothing else: to the AWS and hub clients, an empty variable is not an unset one.
  env_file: .env
  environment:
    ACCLIMATE_DATABASE_URL: postgresql://acclimate:${POSTGRES_PASSWORD:?Set it in docker/.env}@database/acclimate
    ACCLIMATE_BROKER_URL: redis://:${REDIS_PASSWORD:?Set it in docker/.env}@broker/0
    ACCLIMATE_STORAGE_URL: ${ACCLIMATE_STORAGE_URL:-/data/storage}
  volumes:
    - home:/data/home
    - models:/data/models
    - storage:/data/storage
  depends_on:
    database: {condition: service_healthy}
    broker: {condition: service_healthy}

x-worker: &worker
  <<: *acclimate
  command: [worker]
  healthcheck:
    test: [CMD, acclimate, worker, --check]
    interval: 60s
    timeout: 30s
    start_period: 60s

services:
  web:
    <<: *acclimate
    command: [serve, --host, 0.0.0.0, --no-worker]
    ports: ["${ACCLIMATE_PUBLISH:-127.0.0.1:7860}:7860"]
    healthcheck:
      test: [CMD, env, no_proxy=*, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:7860/health/ready')"]
      interval: 30s
      timeout: 15s
      start_period: 60s

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: [worker, --gpu, "0"]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, device_ids: ["${ACCLIMATE_GPU:-0}"], capabilities: [gpu]}

  database:
    image: postgres:17-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: acclimate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in docker/.env}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, acclimate]
      interval: 5s

  broker:
    image: redis:7.2-bookworm
    restart: unless-stopped
    # It saves nothing, since lost messages are sent again from the database.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?Set it in docker/.env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set it in docker/.env}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

volumes:
  database:
  home:
  models:
  storage:
