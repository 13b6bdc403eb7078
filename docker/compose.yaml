# A Citus coordinator and two workers, with sqlmine installed and the synthetic example in the table "orders".
name: sqlmine

x-node: &node
  image: citusdata/citus:14.1.0
  # The image is built only for amd64, which Docker emulates on Arm.
  platform: linux/amd64
  shm_size: 1gb
  environment:
    POSTGRES_PASSWORD: &password ${SQLMINE_PASSWORD:?set SQLMINE_PASSWORD to the password of the superuser}
    # The image passes this on to the server, which logs in to the other nodes with it.
    PGPASSWORD: *password
    POSTGRES_HOST_AUTH_METHOD: scram-sha-256
    POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256
  healthcheck:
    # Over TCP, because the server that runs during first-time set-up listens on its socket only.
    test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
    interval: 2s
    timeout: 5s
    retries: 60

services:
  coordinator:
    <<: *node
    ports: ["127.0.0.1:${SQLMINE_PORT:-5432}:5432"]
    volumes: ["coordinator:/var/lib/postgresql"]
  worker1:
    <<: *node
    volumes: ["worker1:/var/lib/postgresql"]
  worker2:
    <<: *node
    volumes: ["worker2:/var/lib/postgresql"]
  set-up:
    build: {context: .., dockerfile: docker/Dockerfile}
    command: ["host=coordinator user=postgres", "coordinator:5432", "worker1:5432", "worker2:5432"]
    environment:
      PGPASSWORD: *password
    depends_on:
      coordinator: {condition: service_healthy}
      worker1: {condition: service_healthy}
      worker2: {condition: service_healthy}

volumes:
  coordinator:
  worker1:
  worker2:
