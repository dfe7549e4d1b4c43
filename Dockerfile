# torch brings its own CUDA libraries, and bical uses none of the DeepSpeed kernels that need nvcc.
# Any Debian or Ubuntu image whose python3 is 3.11 or later can be the base.
ARG BASE=nvidia/cuda:13.0.1-base-ubuntu24.04
FROM ${BASE}

# DeepSpeed on a CPU, and torch's Triton kernels, compile a little C++ when they first run.
# Ubuntu keeps only the newest build of a package, so a pinned one would soon stop installing.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ python3 python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/bical/source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY bical bical
COPY deployments deployments
COPY flows flows
COPY tasks tasks
RUN python3 -m venv /opt/bical/venv \
    && /opt/bical/venv/bin/pip install --no-cache-dir --constraint constraints.txt \
        ".[deepspeed,vision-language]"

# Everything that is written goes under /workspace, so any user id can run the image.
ENV PATH=/opt/bical/venv/bin:$PATH \
    HOME=/workspace \
    USER=bical \
    BICAL_CACHE=/workspace/cache \
    BICAL_MODELS=/workspace/models
RUN useradd --uid 10001 --create-home --home-dir /workspace bical
USER 10001
WORKDIR /workspace

ENTRYPOINT ["bical"]
CMD ["--help"]
