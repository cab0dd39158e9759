# Two images: `proxy`, and the last one, `foredose`, which runs the web application, a worker or the receiver.

FROM debian:bookworm-slim AS proxy
RUN apt-get update \
    && apt-get install --yes --no-install-recommends caddy curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /home/proxy foredose
COPY deploy/Caddyfile /etc/caddy/Caddyfile
USER 10001
CMD ["caddy", "run", "--config", "/etc/caddy/Caddyfile"]

FROM python:3.11-slim-bookworm AS build
COPY . /source
# pip compiles what it installs.
RUN python -m venv /opt/foredose \
    && /opt/foredose/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[boosting]"

FROM python:3.11-slim-bookworm AS foredose
# Noto has the scripts that a patient's name may need in a PDF. The base image leaves the standard library
# uncompiled, and a user who can't write there would compile it again in every process.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fonts-noto-core fonts-noto-cjk \
    && rm -rf /var/lib/apt/lists/* \
    && python -m compileall -q -x '/tests?/' /usr/local/lib/python3.11 \
    && useradd --uid 10001 --create-home foredose \
    && install --directory --owner foredose --group foredose --mode 700 /data
COPY --from=build /opt/foredose /opt/foredose
ENV PATH=/opt/foredose/bin:$PATH FOREDOSE_DATA_DIR=/data
USER 10001
WORKDIR /home/foredose
VOLUME /data
EXPOSE 8000 11112
CMD ["foredose", "serve", "--host", "0.0.0.0"]
