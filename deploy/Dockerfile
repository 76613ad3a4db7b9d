# From the repository's root: docker build -f deploy/Dockerfile -t amqp-source .

FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release --bin amqp-source

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home amqp-source \
    && install -d -o amqp-source -m 0700 /var/lib/amqp-source
COPY --from=build /src/target/release/amqp-source /usr/local/bin/
USER 10001

# The default `data_dir` is then the volume, which keeps stream positions and quarantine files.
ENV XDG_STATE_HOME=/var/lib
VOLUME /var/lib/amqp-source

ENTRYPOINT ["amqp-source"]
CMD ["run", "--config", "/etc/amqp-source/pipeline.yaml"]
