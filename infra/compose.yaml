# python infra/stack.py secrets && docker compose -f infra/compose.yaml up --build --wait
# Ports and secrets come from infra/.env. Add -f infra/compose.cuda.yaml for GPUs.
name: dure

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?run python infra/stack.py secrets}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?}

x-s3-client: &s3-client
  <<: *s3-keys
  AWS_ENDPOINT_URL_S3: http://s3:${S3_PORT:?}
  AWS_DEFAULT_REGION: ${AWS_DEFAULT_REGION:?}
  AWS_EC2_METADATA_DISABLED: "true"

x-database-client: &database-client
  POSTGRES_HOST: postgres
  POSTGRES_PORT: "5432"
  PGPASSWORD: ${PGPASSWORD:?}

x-mlflow-login: &mlflow-login
  MLFLOW_TRACKING_USERNAME: ${MLFLOW_TRACKING_USERNAME:?}
  MLFLOW_TRACKING_PASSWORD: ${MLFLOW_TRACKING_PASSWORD:?}

x-ray-member: &ray-member
  <<: *s3-client
  RAY_ADDRESS: ray-head:${RAY_PORT:?}
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?}

x-dure: &dure
  build: {context: .., dockerfile: infra/Dockerfile, target: cpu}
  entrypoint: [sh, /dure/infra/service]
  restart: unless-stopped
  init: true
  shm_size: 2gb

x-health: &health
  interval: 5s
  retries: 60

services:
  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: dure
      POSTGRES_PASSWORD: ${PGPASSWORD:?}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host=127.0.0.1]

  s3:
    image: chrislusf/seaweedfs:4.18
    entrypoint: [sh, /service]
    command: [s3]
    restart: unless-stopped
    environment:
      <<: *s3-keys
      BIND: 0.0.0.0
      STATE: /data
      S3_PORT: ${S3_PORT:?}
      S3_INNER_KEY: ${S3_INNER_KEY:?}
    ports: ["127.0.0.1:${S3_PORT}:${S3_PORT}"]
    volumes:
      - s3:/data
      - ./service:/service:ro
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO-, "http://127.0.0.1:${S3_PORT}/healthz"]

  mlflow:
    <<: *dure
    command: [mlflow]
    environment:
      <<: [*s3-client, *database-client, *mlflow-login]
      MLFLOW_PORT: ${MLFLOW_PORT:?}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_FLASK_SERVER_SECRET_KEY:?}
    ports: ["127.0.0.1:${MLFLOW_PORT}:${MLFLOW_PORT}"]
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO-, "http://127.0.0.1:${MLFLOW_PORT}/health"]

  prefect:
    <<: *dure
    command: [prefect]
    environment:
      <<: *database-client
      PREFECT_PORT: ${PREFECT_PORT:?}
      PREFECT_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?}
    ports: ["127.0.0.1:${PREFECT_PORT}:${PREFECT_PORT}"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO-, "http://127.0.0.1:${PREFECT_PORT}/api/health"]

  ray-head:
    <<: *dure
    command: [ray-head, --num-cpus=0]
    environment: *ray-member
    healthcheck:
      <<: *health
      test: [CMD, ray, health-check]

  ray-node:
    <<: *dure
    command: [ray-node]
    environment: *ray-member
    depends_on:
      ray-head: {condition: service_healthy}

  worker:
    <<: *dure
    command: [worker, --join]
    environment:
      <<: [*ray-member, *mlflow-login]
      DURE_STORE: ${DURE_STORE:?}
      MLFLOW_TRACKING_URI: http://mlflow:${MLFLOW_PORT}
      PREFECT_API_URL: http://prefect:${PREFECT_PORT}/api
      PREFECT_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?}
    volumes: ["backbones:/state/huggingface"]
    depends_on:
      mlflow: {condition: service_healthy}
      prefect: {condition: service_healthy}
      ray-node: {condition: service_started}

volumes:
  postgres:
  s3:
  backbones:
