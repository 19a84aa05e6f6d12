# One image for both programs. docs/operating.md shows how to run it.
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
