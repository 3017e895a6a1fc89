# PostgreSQL, RabbitMQ, three brokers and an adapter, on one machine. See docs/deploying.md.
#
#   scripts/compose-secrets
#   docker compose up --build --detach

x-tidings: &tidings
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-broker: &broker
  <<: *tidings
  restart: unless-stopped
  # A broker waits for RabbitMQ by itself.
  depends_on: [rabbitmq]
  secrets: [network]
  environment:
    TIDINGS_SECRET_FILE: /run/secrets/network
    TIDINGS_JOIN: &brokers http://broker-a:8433,http://broker-b:8433,http://broker-c:8433
    TIDINGS_JOURNAL: amqp://tidings:${RABBITMQ_PASSWORD:?run scripts/compose-secrets}@rabbitmq:5672

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run scripts/compose-secrets}
      SHOP_PASSWORD: ${SHOP_PASSWORD:?run scripts/compose-secrets}
      ADAPTER_PASSWORD: ${ADAPTER_PASSWORD:?run scripts/compose-secrets}
    volumes:
      - postgres:/var/lib/postgresql
      - ./deploy/logins.sql:/docker-entrypoint-initdb.d/logins.sql:ro,z
    ports: ["127.0.0.1:5433:5432"]
    # Over TCP, since the server that runs logins.sql already answers on the socket.
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      start_period: 2m

  rabbitmq:
    image: rabbitmq:4.2
    restart: unless-stopped
    # Its files are kept under the host's name.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: tidings
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:?run scripts/compose-secrets}
    volumes: ["rabbitmq:/var/lib/rabbitmq"]

  broker-a:
    <<: *broker
    command: [broker, --name, broker-a, --public-url, "http://broker-a:8433"]
    volumes: ["broker-a:/var/lib/tidings"]
    ports: ["127.0.0.1:8433:8433"]

  broker-b:
    <<: *broker
    command: [broker, --name, broker-b, --public-url, "http://broker-b:8433"]
    volumes: ["broker-b:/var/lib/tidings"]
    ports: ["127.0.0.1:8434:8433"]

  broker-c:
    <<: *broker
    command: [broker, --name, broker-c, --public-url, "http://broker-c:8433"]
    volumes: ["broker-c:/var/lib/tidings"]
    ports: ["127.0.0.1:8435:8433"]

  adapter:
    <<: *tidings
    restart: unless-stopped
    command: [adapter, --no-install, --token-file, /var/lib/tidings/token, --metrics, "0.0.0.0:8433"]
    environment:
      TIDINGS_BROKER: *brokers
      TIDINGS_DATABASE: postgres://adapter:${ADAPTER_PASSWORD:?run scripts/compose-secrets}@postgres:5432/shop
    volumes: ["token:/var/lib/tidings:ro"]
    # The image's own check would ask the brokers of TIDINGS_BROKER.
    healthcheck:
      test: [CMD, tidings, health, --broker, "http://adapter:8433"]
    depends_on:
      grant: { condition: service_completed_successfully }
      token: { condition: service_completed_successfully }

  # These three run to their end at each start, so that the adapter needs neither the owner's password nor the secret.

  install:
    <<: *tidings
    command: [install]
    environment:
      TIDINGS_DATABASE: postgres://shop:${SHOP_PASSWORD:?run scripts/compose-secrets}@postgres:5432/shop
    healthcheck: { disable: true }
    depends_on:
      postgres: { condition: service_healthy }

  grant:
    image: postgres:18
    user: postgres
    entrypoint: [psql, "postgres://shop@postgres:5432/shop", --command, "SELECT tidings.grant_adapter('adapter')"]
    environment:
      PGPASSWORD: ${SHOP_PASSWORD:?run scripts/compose-secrets}
    depends_on:
      install: { condition: service_completed_successfully }

  token:
    <<: *tidings
    entrypoint:
      - sh
      - -ec
      - |
        echo '{"advertise": ["*"], "publish": [{"type": "*", "source": "shop"}]}' |
          TIDINGS_TOKEN=$$(tidings token --admin) tidings roles put adapter -
        tidings token --role adapter --expires 1year >/var/lib/tidings/token.new
        mv /var/lib/tidings/token.new /var/lib/tidings/token
    environment:
      TIDINGS_BROKER: *brokers
      TIDINGS_SECRET_FILE: /run/secrets/network
    secrets: [network]
    volumes: ["token:/var/lib/tidings"]
    healthcheck: { disable: true }
    depends_on:
      broker-a: { condition: service_healthy }
      broker-b: { condition: service_healthy }
      broker-c: { condition: service_healthy }

secrets:
  network:
    file: .secrets/network

volumes:
  postgres:
  rabbitmq:
  broker-a:
  broker-b:
  broker-c:
  token:
