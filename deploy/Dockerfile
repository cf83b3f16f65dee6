# From the top of the checkout:
#   docker build -f deploy/Dockerfile --target cpu  -t dicomnode .
#   docker build -f deploy/Dockerfile --target cuda -t dicomnode:cuda .    (run it with --gpus all)
FROM python:3.11-slim AS base
ENV PIP_NO_CACHE_DIR=1 \
    DICOMNODE_CONFIG=/config/config.toml \
    DICOMNODE_NODE__HOST=0.0.0.0 \
    DICOMNODE_NODE__DATA_DIR=/data \
    DICOMNODE_WEB__HOST=0.0.0.0
RUN useradd --uid 10001 dicomnode && install -d -o dicomnode -m 700 /data /config
COPY pyproject.toml README.md config.toml /source/
COPY dicomnode /source/dicomnode
COPY models /source/models
COPY --chown=dicomnode deploy/container.toml /config/config.toml
VOLUME ["/data", "/config"]
EXPOSE 11112 8080
HEALTHCHECK --start-period=120s CMD ["dicomnode", "status", "--ready"]
ENTRYPOINT ["dicomnode"]
CMD ["serve"]

# PyTorch's default Linux build brings the CUDA libraries; the host needs only the driver, 580 or newer.
FROM base AS cuda
RUN pip install torch==2.13.0 /source
USER 10001

FROM base AS cpu
RUN pip install torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu && pip install /source
USER 10001
