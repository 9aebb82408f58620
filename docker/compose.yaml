# A head, GPU workers, and MLflow on PostgreSQL. See docs/cluster.md.
# The three secrets have no defaults: put them in docker/.env.
name: rung

x-secrets:
  token: &token ${RAY_AUTH_TOKEN:?set RAY_AUTH_TOKEN in docker/.env}
  tracking: &tracking-password ${MLFLOW_TRACKING_PASSWORD:?set MLFLOW_TRACKING_PASSWORD in docker/.env}
  database: &database-password ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in docker/.env}

x-rung: &rung
  image: rung
  pull_policy: never
  init: true
  restart: unless-stopped
  # Running searches get time to record that they stopped.
  stop_grace_period: 60s

x-checks: &checks
  interval: 15s
  timeout: 10s
  retries: 5
  start_period: 2m

x-worker: &worker
  <<: *rung
  command: [rung, up, --block, --join, "head:6379"]
  environment:
    RAY_AUTH_TOKEN: *token
  shm_size: 8gb
  depends_on:
    head: {condition: service_healthy}
  healthcheck:
    <<: *checks
    test: [CMD, ray, health-check, --address, "head:6379"]

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: *database-password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *checks
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mlflow]

  mlflow:
    <<: *rung
    # The head and the workers start after this service, so its build serves them all.
    build: {context: .., dockerfile: docker/Dockerfile}
    pull_policy: build
    command: [python, -m, rung.cluster.tracking_server, --host, 0.0.0.0]
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow@postgres/mlflow
      PGPASSWORD: *database-password
      MLFLOW_TRACKING_USERNAME: rung
      MLFLOW_TRACKING_PASSWORD: *tracking-password
    ports: ["${RUNG_BIND:-127.0.0.1}:5000:5000"]
    volumes: ["artifacts:/data"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, wget, --quiet, --output-document=-, "http://mlflow:5000/health"]

  head:
    <<: *rung
    command: [rung, up, --block, --host, head, --cpus, "0", --tracking-uri, "http://mlflow:5000"]
    environment:
      RAY_AUTH_TOKEN: *token
      MLFLOW_TRACKING_USERNAME: rung
      MLFLOW_TRACKING_PASSWORD: *tracking-password
    shm_size: 2gb
    ports: ["${RUNG_BIND:-127.0.0.1}:8265:8265"]
    volumes: ["searches:/data"]
    depends_on:
      mlflow: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, wget, --quiet, --output-document=-, "http://head:8265/api/gcs_healthz"]

  # One GPU each: `--scale worker=4` uses four.
  worker:
    <<: *worker
    entrypoint: [claim-gpu, /claims]
    volumes: ["claims:/claims"]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  cpu-worker:
    <<: *worker
    profiles: [cpu]

volumes:
  postgres:
  artifacts:
  searches:
  claims:
