# Put RUNSITE_PUBLIC_URL, RUNSITE_SECRET_KEY and POSTGRES_PASSWORD in .env, beside this file. See docs/deploying.md.
name: runsite

x-runsite: &runsite
  build: {context: .., dockerfile: deploy/Dockerfile}
  env_file: .env
  environment:
    DATABASE_URL: postgresql://runsite:${POSTGRES_PASSWORD:?}@postgres/runsite
    REDIS_URL: redis://redis
    RUNSITE_SECRET_KEY: ${RUNSITE_SECRET_KEY:?}
    POSTGRES_PASSWORD: ""  # Trusted code inherits what is not named like a setting of the server.
  init: true

services:
  postgres:
    image: postgres:17  # The same major version as the image's pg_dump.
    command: -c max_connections=200
    environment: {POSTGRES_USER: runsite, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}"}
    volumes: [postgres:/var/lib/postgresql/data]
    shm_size: 256mb
    healthcheck: {test: pg_isready -h 127.0.0.1 -U runsite, interval: 2s, retries: 30}
    restart: unless-stopped

  redis:
    image: valkey/valkey:8
    command: valkey-server --save ""
    healthcheck: {test: valkey-cli ping, interval: 2s, retries: 30}
    restart: unless-stopped

  migrate:
    <<: *runsite
    command: migrate
    depends_on: {postgres: {condition: service_healthy}, redis: {condition: service_healthy}}

  web:
    <<: *runsite
    ports: ["127.0.0.1:8780:8780"]  # Only the proxy may reach it, as it believes the proxy's headers.
    depends_on: {migrate: {condition: service_completed_successfully}}
    restart: unless-stopped

  worker:
    <<: *runsite
    command: worker
    # bubblewrap needs user namespaces and a fresh /proc, which Docker's defaults forbid.
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined, no-new-privileges]
    cap_drop: [ALL]
    stop_grace_period: 90s
    depends_on: {migrate: {condition: service_completed_successfully}}
    restart: unless-stopped

volumes:
  postgres:
