services:
  eventsieve:
    build: .
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      # Left empty, a token is generated and shown in the log of the first start.
      EVENTSIEVE_TOKEN: ${EVENTSIEVE_TOKEN:-}
    volumes:
      - data:/data
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  data:
