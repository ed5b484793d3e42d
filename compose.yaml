# PostgreSQL, two nodes and nginx, on http://127.0.0.1:8080. See docs/deployment.md.
name: rejoin

x-node: &node
  build: .
  # The model's settings, and any others.
  env_file: .env
  environment:
    HOST: 0.0.0.0
    PORT: "3000"
    DATABASE_URL: postgres://rejoin:${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}@postgres:5432/rejoin
    API_KEYS: ${API_KEYS:?set API_KEYS in .env}
  depends_on:
    postgres:
      condition: service_healthy
  init: true
  restart: unless-stopped
  # Longer than SHUTDOWN_GRACE_MS, so that a node hands its turns over before it is killed.
  stop_grace_period: 45s

services:
  rejoin-1: *node
  rejoin-2: *node

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: rejoin
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which stays closed while the image sets up a new database.
      test: pg_isready --host 127.0.0.1 --username rejoin
      interval: 2s
      retries: 30
    restart: unless-stopped

  nginx:
    image: nginx:stable-alpine
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/nginx.conf:ro
    depends_on:
      - rejoin-1
      - rejoin-2
    restart: unless-stopped

volumes:
  postgres:
