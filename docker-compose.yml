# A fleet on one machine, under rootless Podman. docs/operations.md says how to start it.
name: forge

x-forge: &forge
  image: ${FORGE_IMAGE:-localhost/forge:latest}
  build: { context: ., dockerfile: Containerfile, args: { BASE: "${PYTHON_IMAGE:-python:3.13-slim}" } }
  restart: unless-stopped # it exits until Temporal answers
  env_file: ${FORGE_SECRETS:-./deploy/secrets.env}
  depends_on: [postgres, temporal]

x-environment: &environment
  FORGE_SETTINGS: /etc/forge/forge.settings.toml
  FORGE_DATABASE_URL: postgresql://forge:${FORGE_DB_PASSWORD:?Set it to a new password of letters and digits}@postgres/forge

x-settings: &settings ${FORGE_CONFIG:-./deploy/settings}:/etc/forge:ro

services:
  postgres:
    image: ${POSTGRES_IMAGE:-postgres:16}
    restart: unless-stopped
    environment:
      POSTGRES_USER: forge
      POSTGRES_PASSWORD: ${FORGE_DB_PASSWORD:?}
    volumes: [postgres:/var/lib/postgresql/data]

  temporal-setup:
    image: ${TEMPORAL_TOOLS_IMAGE:-temporalio/admin-tools:1.31.0}
    restart: on-failure
    entrypoint: [sh, /setup.sh]
    environment:
      SQL_PASSWORD: ${FORGE_DB_PASSWORD:?}
    volumes: [./deploy/temporal-setup.sh:/setup.sh:ro]
    depends_on: [postgres]

  temporal:
    image: ${TEMPORAL_IMAGE:-temporalio/server:1.31.0}
    restart: unless-stopped # it exits until its schema is there
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: forge
      POSTGRES_PWD: ${FORGE_DB_PASSWORD:?}
      BIND_ON_IP: 0.0.0.0
      NUM_HISTORY_SHARDS: "64"
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
    volumes: [./deploy/temporal-dynamic.yaml:/etc/temporal/dynamic.yaml:ro]
    depends_on: [postgres]

  temporal-ui:
    image: ${TEMPORAL_UI_IMAGE:-temporalio/ui:2.49.1}
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]
    depends_on: [temporal]

  gateway:
    <<: *forge
    command: [gateway, --host, 0.0.0.0, --log, json]
    environment:
      <<: *environment
      FORGE_OPERATOR_TOKEN: ${FORGE_OPERATOR_TOKEN:?Set it to a long random string}
    volumes: [*settings]
    ports: ["127.0.0.1:8787:8787"]

  worker:
    <<: *forge
    command: [worker, --log, json]
    deploy: { replicas: 2 }
    stop_grace_period: 130s
    # A worker starts sandboxes beside itself, through the host's Podman. So it must see workspaces at the host's
    # paths, and enter a sandbox's network to serve its proxy. One host name lets each remove what a dead one left.
    hostname: forge-worker
    pid: host
    cap_add: [SYS_ADMIN, SYS_PTRACE]
    security_opt: [label=disable]
    environment:
      <<: *environment
      FORGE_HOME: ${FORGE_WORK:?Set it to an absolute path for workspaces and caches}
      TMPDIR: ${FORGE_WORK}
      CONTAINER_HOST: unix:///run/podman.sock
    volumes:
      - *settings
      - ${FORGE_WORK}:${FORGE_WORK}
      - ${XDG_RUNTIME_DIR:?}/podman/podman.sock:/run/podman.sock

volumes:
  postgres:
