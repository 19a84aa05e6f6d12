# One image for both programs, which keep their folders in the volume /data. Inside a container the API must
# listen beyond loopback, which needs TLS or a proxy that provides it (docs/operating.md).
#
#   docker build --tag kp-node .
#   docker run --rm --volume kp:/data kp-node kp-node init
#   docker run --volume kp:/data --publish 127.0.0.1:4318:4318 \
#       --env KP_NODE__API__HOST=0.0.0.0 --env KP_NODE__API__BEHIND_TLS_PROXY=true kp-node
FROM python:3.11-slim AS build
ENV PIP_NO_CACHE_DIR=1
COPY . /source
RUN python -m venv /opt/kp && /source/scripts/install-cpu-torch /opt/kp/bin/pip && \
    /opt/kp/bin/pip install --constraint /source/requirements.lock /source

FROM python:3.11-slim
COPY --from=build /opt/kp /opt/kp
RUN useradd --system --uid 10001 --home-dir /data kp && install --directory --owner kp --mode 700 /data
ENV PATH=/opt/kp/bin:$PATH KP_NODE_HOME=/data/node KP_COORDINATOR_HOME=/data/coordinator
USER 10001
VOLUME /data
CMD ["kp-node", "run"]
