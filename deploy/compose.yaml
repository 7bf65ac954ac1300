# One server and its PostgreSQL, reachable from this machine only. docs/guides/shared-ledger.md has the steps.
name: firsthand

x-firsthand: &firsthand
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  image: firsthand
  pull_policy: build
  environment:
    FIRSTHAND_DATABASE: postgresql://firsthand@postgres/firsthand
    PGPASSWORD: ${FIRSTHAND_DATABASE_PASSWORD:?set it in deploy/.env}
    FIRSTHAND_TSA: ${FIRSTHAND_TSA:-}
  depends_on:
    postgres:
      condition: service_healthy
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  postgres:
    image: postgres:15
    # Payloads stay out of the log, and erased ones out of recycled WAL segments.
    command:
      - postgres
      - --max_connections=200
      - --log_min_error_statement=panic
      - --log_error_verbosity=terse
      - --wal_recycle=off
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
      POSTGRES_INITDB_ARGS: --data-checksums
      FIRSTHAND_DATABASE_PASSWORD: ${FIRSTHAND_DATABASE_PASSWORD:?set it in deploy/.env}
    volumes:
      - database:/var/lib/postgresql/data
      - ./database.sql:/docker-entrypoint-initdb.d/database.sql:ro
    healthcheck:
      # Over TCP, which the image's first, temporary server does not offer.
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 2s
      retries: 60
    restart: unless-stopped

  ledger:
    <<: *firsthand
    # Plaintext only because the port is published on loopback. Use --tls-cert and --tls-key beyond it.
    command: [serve, "--listen=0.0.0.0:7455", --allow-plaintext, --public-log, "--metrics=0.0.0.0:9455"]
    ports: ["127.0.0.1:7455:7455", "127.0.0.1:9455:9455"]
    volumes: ["log-key:/var/lib/firsthand"]
    stop_grace_period: 30s
    restart: unless-stopped

  # docker compose --profile gateway up -d. docs/guides/deploy-a-gateway.md has the steps.
  gateway:
    <<: *firsthand
    profiles: [gateway]
    # Plaintext only because no port is published. Use --tls-cert and --tls-key for agents on other machines.
    command:
      - gateway
      - --upstream=${GATEWAY_UPSTREAM:-openai}
      - --listen=0.0.0.0:7456
      - --public-url=http://gateway:7456
      - --allow-plaintext
      - --grace-seconds=60
    # These take the place of the ledger's, so the gateway has no login to the database.
    environment:
      FIRSTHAND_SERVER: ledger:7455
      FIRSTHAND_ALLOW_PLAINTEXT: "1"
      FIRSTHAND_CREDENTIALS: /run/gateway/credentials
    env_file: [{path: gateway.env, required: false}]
    depends_on: [ledger]
    # Give your agents' services the network `agents` alone. It has no way out but the gateway.
    networks: [default, agents]
    volumes: ["gateway-spool:/var/lib/firsthand", "gateway-credentials:/run/gateway:ro"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:7456/healthz')"]
      interval: 10s
    stop_grace_period: 90s
    restart: unless-stopped

  # docker compose run admin writers add ... Its volume holds the enrolment key, which the server must not.
  admin:
    <<: *firsthand
    profiles: [admin]
    volumes: ["enrolment-key:/var/lib/firsthand", "gateway-credentials:/run/gateway"]

networks:
  agents:
    internal: true

volumes:
  gateway-credentials:
  gateway-spool:
  database:
  log-key:
  enrolment-key:
