# From the repository's root: docker build --file deploy/Dockerfile --tag leadkey:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path server/cli --root /installed
RUN deploy/image-root /installed/bin/leadkey /image && mkdir /empty

FROM scratch
COPY --from=build /image /
# A new Docker volume takes the owner of the folder that it covers.
COPY --from=build --chown=65532:65532 /empty /var/lib/leadkey
COPY --from=build --chown=65532:65532 /empty /run/leadkey
COPY --from=build --chown=65532:65532 /empty /tmp
USER 65532:65532
WORKDIR /etc/leadkey/config
ENV PATH=/usr/local/bin
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["leadkey", "health"]
ENTRYPOINT ["leadkey"]
CMD ["serve"]
