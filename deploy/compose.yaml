# A broker and a pool of workers on one Docker host. docs/remote.md has the steps.
name: teatro

x-teatro: &teatro
  image: teatro:0.1.0
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  broker:
    <<: *teatro
    init: true
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [broker, listen, "tcp://0.0.0.0:7411", --metrics, "9411", --foreground]
    ports: ["127.0.0.1:7411:7411"]
    volumes: ["home:/home/teatro"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9411/healthz"]
      interval: 5s

  worker:
    <<: *teatro
    entrypoint: [teatro-worker] # It keeps the ticket out of every process's environment.
    command: [--label, compose]
    environment:
      TEATRO_TICKET: ${TEATRO_TICKET:-}
    stop_grace_period: 10m # a worker finishes its calls on SIGTERM
    depends_on:
      broker: {condition: service_healthy}

volumes:
  home:
