# A relay passes TCP connections from `web` and `worker` to some ports of one host. It doesn't open their TLS.
services:
  relay:
    build:
      context: ..
      target: relay
      args:
        BASE: ${BASE_IMAGE:-debian:bookworm-slim}
    restart: unless-stopped
    init: true
    user: "10001:10001"
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 128m
    logging:
      driver: local
    networks: [relayed, hospital]
    command:
      - sh
      - -euc
      - >-
        for port in $$PORTS; do
        socat "TCP4-LISTEN:$$port,bind=0.0.0.0,fork,reuseaddr" "TCP:$$HOST:$$port,connect-timeout=10" &
        done; wait
