# Three images: `proxy`, `relay`, and the last one, `foredose`, which runs the web application, a worker or
# the receiver. The base can be any image of Debian 12, such as a hospital's own.
ARG BASE=debian:bookworm-slim

FROM $BASE AS proxy
RUN apt-get update \
    && apt-get install --yes --no-install-recommends caddy curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /home/proxy foredose
COPY deploy/Caddyfile /etc/caddy/Caddyfile
USER 10001
CMD ["caddy", "run", "--config", "/etc/caddy/Caddyfile"]

FROM $BASE AS relay
RUN apt-get update \
    && apt-get install --yes --no-install-recommends socat \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001

FROM $BASE AS runtime
# Noto has the scripts that a patient's name may need in a PDF.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates fonts-noto-cjk fonts-noto-core python3 python3-venv tzdata \
    && rm -rf /var/lib/apt/lists/*

FROM runtime AS build
COPY . /source
# pip compiles what it installs.
RUN python3 -m venv /opt/foredose \
    && /opt/foredose/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[boosting]"

FROM runtime AS foredose
RUN useradd --uid 10001 --create-home foredose \
    && install --directory --owner foredose --group foredose --mode 700 /data
COPY --from=build /opt/foredose /opt/foredose
ENV PATH=/opt/foredose/bin:$PATH FOREDOSE_DATA_DIR=/data
USER 10001
WORKDIR /home/foredose
VOLUME /data
EXPOSE 8000 11112
CMD ["foredose", "serve", "--host", "0.0.0.0"]
