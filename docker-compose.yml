# Set SERVER_NAME and DATABASE_PASSWORD in .env, then `docker compose up --detach --build`.
# docs/installing.md has the other variables.

x-confined: &confined
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-settings: &settings
  FOREDOSE_DATA_DIR: /data
  FOREDOSE_DATABASE_URL: postgresql://foredose@db:5432/foredose
  # Apart from the URL, where some characters would need escaping.
  PGPASSWORD: ${DATABASE_PASSWORD:?Set it in .env, to the output of openssl rand -hex 24}
  TZ: ${TZ:-UTC}

x-foredose: &foredose
  <<: *confined
  build:
    context: .
    target: foredose
    args: &base
      BASE: ${BASE_IMAGE:-debian:bookworm-slim}
  user: "10001"
  volumes: ["data:/data"]
  depends_on:
    db:
      condition: service_healthy

x-health: &health
  interval: 15s
  timeout: 10s
  retries: 4
  start_period: 60s

services:
  proxy:
    <<: *confined
    build:
      context: .
      target: proxy
      args: *base
    user: "10001"
    mem_limit: 256m
    command: [caddy, run, --config, /etc/caddy/Caddyfile]
    environment:
      SERVER_NAME: ${SERVER_NAME:?Set it in .env, to the host name that users will type}
      TLS: ${TLS:-internal}
    # Published ports bypass ufw.
    # IPv4 only: Docker relays IPv6 through a process of its own, which hides the client's address.
    ports: ["${LISTEN_ADDRESS:-0.0.0.0}:443:8443", "${LISTEN_ADDRESS:-0.0.0.0}:80:8080"]
    volumes: ["proxy:/home/proxy", "./certificates:/certificates:ro"]
    networks: [outside, front]
    depends_on:
      web:
        condition: service_healthy
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, --insecure, --noproxy, "*", --connect-to, "::127.0.0.1:8443",
             "https://${SERVER_NAME}/healthz"]

  web:
    <<: *foredose
    mem_limit: ${WEB_MEMORY:-2g}
    command: [foredose, serve, --host, 0.0.0.0, --port, "8000", --no-worker]
    environment:
      <<: *settings
      FOREDOSE_PUBLIC_URL: https://${SERVER_NAME}
      FOREDOSE_IDLE_MINUTES: ${FOREDOSE_IDLE_MINUTES:-}
      FOREDOSE_SIGN_IN_HOURS: ${FOREDOSE_SIGN_IN_HOURS:-}
      FOREDOSE_MAX_UPLOAD_MB: ${FOREDOSE_MAX_UPLOAD_MB:-}
      FOREDOSE_METRICS_TOKEN: ${FOREDOSE_METRICS_TOKEN:-}
      FOREDOSE_LOG_REQUESTS: ${FOREDOSE_LOG_REQUESTS:-true}
      # The client's address, for the sign-in limits. Never publish this service's port: it believes
      # whoever reaches it, and the proxy replaces what a client claims.
      FORWARDED_ALLOW_IPS: "*"
    networks: [front, back, relayed]
    stop_grace_period: 15s
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client; web = http.client.HTTPConnection('127.0.0.1', 8000);
          web.request('GET', '/healthz'); assert web.getresponse().status == 200

  worker:
    <<: *foredose
    mem_limit: ${WORKER_MEMORY:-2g}
    command: [foredose, worker]
    environment: *settings
    networks: [back, relayed]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import os, psycopg; psycopg.connect(os.environ['FOREDOSE_DATABASE_URL']).close()"]

  receiver:
    <<: *foredose
    mem_limit: 1g
    # A title with no address is accepted only from inside the container.
    command: [foredose, listen, --host, 0.0.0.0, --port, "11112", --allow, HEALTHCHECK]
    environment:
      <<: *settings
      FOREDOSE_DICOM_SENDERS: ${FOREDOSE_DICOM_SENDERS:-}
    ports: ["${LISTEN_ADDRESS:-0.0.0.0}:11112:11112"]
    networks: [dicom, back]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, pynetdicom, echoscu, 127.0.0.1, "11112", -aet, HEALTHCHECK, -aec, FOREDOSE]

  db:
    <<: *confined
    image: postgres:17-bookworm
    user: postgres
    mem_limit: 1g
    # A busy web process can hold 50 connections.
    command: [postgres, -c, max_connections=300, -c, log_error_verbosity=terse]
    environment:
      # deploy/database.sql hands it on to `foredose`, who is not a superuser.
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD}
      POSTGRES_INITDB_ARGS: --data-checksums
    volumes:
      - database:/var/lib/postgresql/data
      - ./deploy/database.sql:/docker-entrypoint-initdb.d/database.sql:ro
    networks: [back]
    shm_size: 256mb
    stop_grace_period: 60s
    healthcheck:
      <<: *health
      # Over TCP, which the image keeps closed until it has made the database.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, foredose]

networks:
  outside: {}
  dicom: {}
  front:
    internal: true
  back:
    internal: true
  # The only way out for `web` and `worker`: see deploy/relays.example.yml.
  relayed:
    internal: true

volumes:
  data: {}
  database: {}
  proxy: {}
