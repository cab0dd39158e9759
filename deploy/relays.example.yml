# Copy this to docker-compose.override.yml, and keep a relay for each host under Manage > Hospital systems.
# Under `links`, "SERVICE:HOST" makes that host's name lead to its relay.

services:
  sign-on:
    extends: {file: deploy/relay.yml, service: relay}
    environment: {HOST: ldap.example.org, PORTS: "636"}
  archive:
    extends: {file: deploy/relay.yml, service: relay}
    environment: {HOST: pacs.example.org, PORTS: "104 2762"}
  records:
    extends: {file: deploy/relay.yml, service: relay}
    environment: {HOST: fhir.example.org, PORTS: "443"}

  web:
    links: ["sign-on:ldap.example.org", "archive:pacs.example.org", "records:fhir.example.org"]
  worker:
    links: ["archive:pacs.example.org", "records:fhir.example.org"]

networks:
  hospital: {}
