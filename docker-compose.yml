x-confined: &confined
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  restart: unless-stopped

services:
  eventsieve:
    <<: *confined
    build: .
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      # Left empty, a token is generated and shown in the log of the first start.
      EVENTSIEVE_TOKEN: ${EVENTSIEVE_TOKEN:-}
      # A second one, which can only read, is generated for Prometheus.
      EVENTSIEVE_READ_TOKEN_FILE: /run/eventsieve/token
      # With the cluster profile, set it to kafka:9092.
      EVENTSIEVE_KAFKA: ${EVENTSIEVE_KAFKA:-}
    volumes:
      - data:/data
      - read-token:/run/eventsieve
    read_only: true
    stop_grace_period: 30s

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports:
      - "127.0.0.1:9090:9090"
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - read-token:/run/eventsieve:ro
      - prometheus:/prometheus
    depends_on:
      eventsieve: {condition: service_healthy}

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    ports:
      - "127.0.0.1:3000:3000"
    environment:
      # Anyone on this machine may look, and there is no account with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/eventsieve.json
    volumes:
      - ./deploy/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
    depends_on: [prometheus]

  demo:
    <<: *confined
    profiles: [demo]
    build: .
    entrypoint: [sh, -c]
    command:
      - >-
        EVENTSIEVE_TOKEN="$${EVENTSIEVE_TOKEN:-$$(cat /data/token)}"
        exec eventsieve demo --url http://eventsieve:8000 --rate 100000
    environment:
      EVENTSIEVE_TOKEN: ${EVENTSIEVE_TOKEN:-}
      NUMBA_CACHE_DIR: /tmp/kernels
    volumes:
      - data:/data:ro
    healthcheck: {disable: true}
    depends_on:
      eventsieve: {condition: service_healthy}

  kafka:
    <<: *confined
    profiles: [cluster]
    image: apache/kafka:4.1.0
    ports:
      - "127.0.0.1:29092:29092"
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: PLAINTEXT://:9092,HOST://:29092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092,HOST://127.0.0.1:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    volumes:
      - kafka:/var/lib/kafka/data

  worker:
    <<: *confined
    profiles: [cluster]
    build: .
    command: [consume, "${EVENTSIEVE_TRIGGER:-demo}", --timestamps]
    environment:
      EVENTSIEVE_KAFKA: kafka:9092
    deploy: {replicas: 2}
    read_only: true
    stop_grace_period: 30s
    depends_on: [kafka]

volumes:
  data:
  kafka:
  read-token:
  prometheus:
