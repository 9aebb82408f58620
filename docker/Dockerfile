# One image for the head, the workers and the tracking server. Build from the repository's root:
#   docker build -f docker/Dockerfile -t rung .
# PyTorch's wheels bring the CUDA libraries, so a GPU host needs only its driver and
# NVIDIA's container toolkit.
FROM python:3.11-slim-bookworm

# torch.compile needs g++, and the health checks (KubeRay's too) need wget.
# Debian drops superseded versions, so pinning these would break the build in time.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ wget \
    && rm -rf /var/lib/apt/lists/*

RUN --mount=type=bind,target=/source pip install --no-cache-dir "/source[postgres]"

COPY docker/claim-gpu /usr/local/bin/
RUN useradd --create-home --uid 1000 rung \
    && install --directory --owner rung --group rung /data /claims
USER 1000:1000
ENV HOME=/home/rung RUNG_HOME=/data
WORKDIR /data

CMD ["rung", "--help"]
