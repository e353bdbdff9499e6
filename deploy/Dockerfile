# Build from the repository's root: docker build -f deploy/Dockerfile -t teatro:0.1.0 .
FROM python:3.13-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates curl git jq make procps ripgrep tini \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY broker /source/broker
COPY actors /source/actors
COPY clients /source/clients
COPY scripts/stamp_build.py /source/scripts/
# For `teatro --version`: --build-arg TEATRO_COMMIT=$(git rev-parse HEAD)
ARG TEATRO_COMMIT
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[aws]" && rm -rf /source

COPY deploy/teatro-worker /usr/local/bin/

# `teatro docker run` replaces this user with the host's.
RUN useradd --create-home --uid 1000 teatro
USER teatro
WORKDIR /home/teatro/project

ENTRYPOINT ["teatro"]
