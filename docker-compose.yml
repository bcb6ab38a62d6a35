name: thinkworth

x-service: &service
  restart: unless-stopped
  init: true
  user: "10001"
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-runner: &runner
  <<: *service
  command: [thinkworth, worker]
  environment:
    THINKWORTH_DASHBOARD: http://dashboard:8501
    THINKWORTH_WORKER_TOKEN_FILE: /token/worker
    THINKWORTH_LLAMA_SERVER: /app/llama-server
    THINKWORTH_HOME: /runner
    XDG_CACHE_HOME: /cache
    HF_TOKEN: ${HF_TOKEN:-}
  volumes:
    - token:/token:ro
    - runner:/runner
    - cache:/cache
    - ${THINKWORTH_MODELS:-./models}:/models:ro
  depends_on:
    dashboard: { condition: service_healthy }
  healthcheck:
    # The token goes to curl through a pipe, since every user of the host can read a command line.
    test: >-
      printf 'Authorization: Bearer %s' "$$(cat "$$THINKWORTH_WORKER_TOKEN_FILE")"
      | curl --silent --show-error --fail --noproxy '*' --header @- "$$THINKWORTH_DASHBOARD/api/worker"
    interval: 60s

services:
  dashboard:
    <<: *service
    build: { context: ., target: dashboard }
    command: [thinkworth, serve]
    environment:
      THINKWORTH_HOST: 0.0.0.0
      THINKWORTH_PORT: "8501"
      THINKWORTH_URL: ${THINKWORTH_URL:-http://127.0.0.1:${THINKWORTH_PORT:-8501}}
      THINKWORTH_ALLOWED_HOSTS: dashboard,${THINKWORTH_ALLOWED_HOSTS:-}
      THINKWORTH_WORKER_TOKEN_FILE: /token/worker # so it starts no worker of its own
      THINKWORTH_SERVER_KEY: ${THINKWORTH_SERVER_KEY:-}
      THINKWORTH_SERVER_KEYS: ${THINKWORTH_SERVER_KEYS:-}
      THINKWORTH_HOME: /data
      XDG_CACHE_HOME: /cache
    ports:
      - ${THINKWORTH_BIND:-127.0.0.1}:${THINKWORTH_PORT:-8501}:8501
    volumes:
      - token:/token
      - data:/data
      - cache:/cache
      - ${THINKWORTH_MODELS:-./models}:/models:ro
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client, os; c = http.client.HTTPConnection("127.0.0.1", os.environ["THINKWORTH_PORT"]);
          c.request("GET", "/api/health"); assert c.getresponse().status == 200
      interval: 30s
      start_period: 60s

  runner:
    <<: *runner
    profiles: ["", cpu] # the empty name is the profile in use when none is given
    build: { context: ., target: runner }

  runner-gpu:
    <<: *runner
    profiles: [gpu]
    build:
      context: .
      target: runner
      args: { LLAMA_IMAGE: "ghcr.io/ggml-org/llama.cpp:server-cuda" }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

volumes:
  data:
  runner:
  cache:
  token:
