# From the repository's root:
#   docker build -f infra/Dockerfile --target cpu -t dure:cpu .
#   docker build -f infra/Dockerfile --target cuda -t dure:cuda .
FROM python:3.14-slim-trixie AS base
# Triton compiles small extensions, and KubeRay's probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends g++ wget && rm -rf /var/lib/apt/lists/*
RUN useradd --create-home --uid 1000 dure && install -d -o dure /state /state/huggingface
# Unless this file exists, Ray's head asks the clouds' metadata services where it runs, even with telemetry off.
RUN echo '{}' >/home/dure/ray_bootstrap_config.yaml
ENV PIP_NO_CACHE_DIR=1 DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false RAY_USAGE_STATS_ENABLED=0
ENV BIND=0.0.0.0 STATE=/state DURE_HOME=/state/home HF_HOME=/state/huggingface
COPY constraints.txt /dure/

FROM base AS cpu
RUN pip install --no-deps --index-url https://download.pytorch.org/whl/cpu "$(grep '^torch==' /dure/constraints.txt)+cpu"
COPY . /dure
RUN pip install --constraint /dure/constraints.txt '/dure[cluster]'
USER dure
WORKDIR /state

# PyPI's torch brings the CUDA libraries with it. The host gives the driver.
FROM base AS cuda
RUN pip install "$(grep '^torch==' /dure/constraints.txt)"
COPY . /dure
RUN pip install --constraint /dure/constraints.txt '/dure[cluster]'
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER dure
WORKDIR /state
