# Two images: `dashboard` holds the data, and `runner` starts llama-server for each model and template.
ARG LLAMA_IMAGE=ghcr.io/ggml-org/llama.cpp:server

FROM python:3.14-slim AS dashboard
COPY requirements.txt /source/
RUN pip install --no-cache-dir --no-deps --only-binary=:all: -r /source/requirements.txt
COPY . /source
# A new volume takes its owner from the folder that it covers.
RUN pip install --no-cache-dir --no-deps /source \
    && useradd --uid 10001 --create-home thinkworth \
    && install -d -o thinkworth -m 700 /data /cache /token
USER 10001
WORKDIR /data
CMD ["thinkworth", "serve"]

FROM ${LLAMA_IMAGE} AS runner
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*
COPY .python-version requirements.txt /source/
COPY scripts/create_venv.py /source/scripts/
# The base image's Python is older than the version in .python-version.
RUN python3 /source/scripts/create_venv.py /opt/thinkworth /opt/python
ENV PATH=/opt/thinkworth/bin:$PATH LD_LIBRARY_PATH=/app${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
RUN pip install --no-cache-dir --no-deps --only-binary=:all: -r /source/requirements.txt
COPY . /source
RUN pip install --no-cache-dir --no-deps /source \
    && useradd --uid 10001 --create-home thinkworth \
    && install -d -o thinkworth -m 700 /runner /cache /token
USER 10001
WORKDIR /runner
# The base image starts one llama-server, and checks its health.
HEALTHCHECK NONE
ENTRYPOINT []
CMD ["thinkworth", "worker"]
