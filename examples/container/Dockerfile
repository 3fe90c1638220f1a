# Torch7 in an image that rebuilds itself when it meets a GPU that it has no code for.
# The tests run entrypoint.sh, but do not build this file. From the top of the repository:
#
#   docker build -f examples/container/Dockerfile --build-arg ARCH=6.1,8.6 -t torch7 .
#   docker run --gpus all -it -v torch7-cache:/var/cache/rebuild torch7
#
# The volume keeps what a repair compiles, so the next container on that host only restores it.

# A devel image has nvcc and cuBLAS, which a repair needs. Ubuntu 24.04 has Python 3.12.
FROM nvidia/cuda:12.6.3-devel-ubuntu24.04

RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        ca-certificates git libopenblas-openmp-dev libreadline-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /src/
COPY rebuild /src/rebuild
COPY recipes /src/recipes
RUN python3 -m venv /opt/rebuild \
    && /opt/rebuild/bin/pip install --no-cache-dir /src \
    && ln -s /opt/rebuild/bin/rebuild /usr/local/bin/rebuild

ENV REBUILD_PREFIX=/opt/torch/install \
    REBUILD_CACHE=/var/cache/rebuild \
    PATH=/opt/torch/install/bin:$PATH

# There is no GPU while an image builds, so the targets are named. As REBUILD_ARCH they would
# stay in the image, and repair would compare the install with them instead of the host's cards.
ARG ARCH=6.1
RUN rebuild torch-stack trepl --arch "$ARCH" --fetch-toolchain

COPY examples/container/entrypoint.sh /usr/local/bin/
ENTRYPOINT ["entrypoint.sh"]
CMD ["th"]
