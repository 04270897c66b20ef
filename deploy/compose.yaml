# The example shop on one machine, on the embedded engine. See docs/deployment.md.
name: leadkey

x-leadkey: &leadkey
  build: { context: .., dockerfile: deploy/Dockerfile }
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - ../examples/shop:/etc/leadkey/schema:ro
    - data:/var/lib/leadkey
  environment:
    LEADKEY_SCHEMA__FILES: '["/etc/leadkey/schema/shop/v1/shop.proto"]'
    LEADKEY_LISTEN__GRPC: 0.0.0.0:7070
    LEADKEY_BACKEND__KIND: embedded
    LEADKEY_BACKEND__PATH: /var/lib/leadkey/data
    LEADKEY_BUDGET__STATE_FILE: /var/lib/leadkey/spend.jsonl
    LEADKEY_AUTH__SECRET_FILE: /run/secrets/secret
    LEADKEY_AUTH__ISSUERS__0__ISSUER: ${ISSUER:?set it to the URL of your OpenID Connect issuer}
    LEADKEY_AUTH__ISSUERS__0__AUDIENCE: shop
    LEADKEY_AUTH__ISSUERS__0__TENANT_CLAIM: tenant_id

services:
  tables:
    <<: *leadkey
    command: [table, apply]
    healthcheck: { disable: true }

  leadkey:
    <<: *leadkey
    command: [serve]
    depends_on:
      tables: { condition: service_completed_successfully }
    secrets: [secret]
    # This machine alone: there is no TLS.
    ports: ["127.0.0.1:7070:7070"]
    healthcheck: { test: [CMD, leadkey, health], interval: 10s, timeout: 5s, start_period: 30s }
    restart: unless-stopped
    # Longer than the drain.
    stop_grace_period: 30s

secrets:
  secret: { file: secret }

volumes:
  data:
