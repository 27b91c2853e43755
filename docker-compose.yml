# The nightly job on one machine. docs/schedules.md has the commands.
name: lowbow

x-service: &service
  build: .
  init: true
  restart: unless-stopped
  working_dir: /app
  environment: &environment
    AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose a name for the S3 server's user}
    AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?choose a password for the S3 server's user}
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_EC2_METADATA_DISABLED: "true"
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_SERVER_ANALYTICS_ENABLED: "false"
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
    DO_NOT_TRACK: "1"
    LOWBOW_CRON: ${LOWBOW_CRON:-0 2 * * *}

x-health: &health
  interval: 15s
  timeout: 10s
  start_period: 120s

x-ready: &ready
  condition: service_healthy

services:
  s3:
    <<: *service
    working_dir: /data
    command: [weed, server, -dir=., -ip=s3, -s3, -s3.port.iceberg=0, -volume.max=0, -master.volumeSizeLimitMB=1024]
    volumes: ["s3:/data"]
    ports: ["127.0.0.1:8333:8333"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://s3:8333/healthz')"]

  # Whoever reaches a scheduler can run code on its workers, so it has no published port.
  scheduler:
    <<: *service
    command: [dask, scheduler, --host, scheduler, --no-dashboard, --dashboard-address, "127.0.0.1:8787"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8787/health')"]

  worker:
    <<: *service
    command:
      [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, "0", --no-nanny, --no-dashboard,
       --dashboard-address, "127.0.0.1:8790"]
    deploy:
      replicas: 2
    depends_on: {scheduler: *ready}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8790/health')"]

  # One night's work, on request: docker compose run --rm job
  job:
    <<: *service
    profiles: [job]
    restart: "no"
    command:
      [python, workflows/nightly.py, workflows/tickets.toml, "s3://tickets/exports", --scheduler, "tcp://scheduler:8786"]
    volumes: ["./workflows:/app/workflows:ro"]
    depends_on: {s3: *ready, worker: *ready}

  prefect:
    <<: *service
    working_dir: /data
    command: [prefect, server, start, --host, prefect]
    environment:
      <<: *environment
      PREFECT_HOME: /data
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
    volumes: ["prefect:/data"]
    ports: ["127.0.0.1:4200:4200"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://prefect:4200/api/health')"]

  schedule:
    <<: *service
    command:
      [python, workflows/flow.py, workflows/tickets.toml, "s3://tickets/exports", --scheduler, "tcp://scheduler:8786"]
    environment:
      <<: *environment
      PREFECT_RUNNER_SERVER_ENABLE: "true"
      PREFECT_RUNNER_SERVER_HOST: 127.0.0.1
      PREFECT_RUNNER_SERVER_PORT: "8081"
    volumes: ["./workflows:/app/workflows:ro"]
    depends_on: {s3: *ready, worker: *ready, prefect: *ready}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8081/health')"]

volumes:
  s3:
  prefect:
