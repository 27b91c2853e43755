# One image for every service of docker-compose.yml. `--target lowbow` gives lowbow alone, as for Kubernetes.
FROM python:3.13-slim AS lowbow
RUN useradd --create-home --uid 1000 lowbow && install -d -o lowbow /data
WORKDIR /app
COPY pyproject.toml README.md ./
COPY pipeline pipeline
RUN pip install --no-cache-dir .
COPY workflows workflows
ENV NUMBA_CACHE_DIR=/home/lowbow/.cache/numba
USER lowbow
CMD ["lowbow", "--help"]

FROM mambaorg/micromamba:2 AS seaweedfs
RUN micromamba install --yes --name base --channel conda-forge seaweedfs=4.18

FROM lowbow
USER root
RUN pip install --no-cache-dir ".[prefect]"
COPY --from=seaweedfs /opt/conda/bin/weed /usr/local/bin/weed
USER lowbow
