# Any Debian-like base with Python 3.11 or later and its venv module will do.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/eventsieve
WORKDIR /source
COPY . .
RUN /opt/eventsieve/bin/pip install --no-cache-dir --constraint constraints.txt '.[kafka,onnx]'

FROM ${BASE}
RUN useradd --system --uid 10001 --no-create-home eventsieve && install -d -o eventsieve -m 700 /data \
    && install -d -o eventsieve -m 755 /run/eventsieve
COPY --from=build /opt/eventsieve /opt/eventsieve
# Kernels are compiled for the CPU that runs them, so their cache lives with the data and not in the image.
ENV PATH=/opt/eventsieve/bin:$PATH \
    EVENTSIEVE_HOST=0.0.0.0 \
    EVENTSIEVE_PORT=8000 \
    EVENTSIEVE_DATA=/data \
    NUMBA_CACHE_DIR=/data/kernels
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=90s \
    CMD ["python", "-m", "eventsieve.service.cli.health"]
ENTRYPOINT ["eventsieve"]
CMD ["serve"]
