FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package tidings

FROM debian:bookworm-slim
# The roots by which webhooks, identity providers and databases are checked.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
# A new volume takes the owner of the folder that it is mounted on.
RUN groupadd --gid 10001 tidings \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/tidings --shell /usr/sbin/nologin tidings \
    && install --directory --owner 10001 --group 10001 --mode 700 /var/lib/tidings
COPY --from=build /source/target/release/tidings /usr/local/bin/tidings
COPY LICENSE-APACHE LICENSE-MIT /usr/share/doc/tidings/

USER 10001:10001
ENV TIDINGS_LISTEN=0.0.0.0:8433
ENV TIDINGS_DATA=/var/lib/tidings/data
VOLUME /var/lib/tidings
EXPOSE 8433
HEALTHCHECK --interval=10s --timeout=10s --start-period=2m CMD ["tidings", "health"]
ENTRYPOINT ["tidings"]
CMD ["broker"]
