FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/source/target,sharing=locked \
    cargo build --profile dist --features jemalloc --locked --bin rejoin && cp target/dist/rejoin /rejoin

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /data --create-home rejoin
COPY --from=build /rejoin /usr/local/bin/rejoin

USER 10001
# Where tools.json, and a SQLite file with a relative path, are looked for.
WORKDIR /data
ENV HOST=0.0.0.0 PORT=3000
EXPOSE 3000
HEALTHCHECK --interval=5s --timeout=3s \
    CMD curl --fail --silent --noproxy '*' "http://127.0.0.1:${PORT}$(echo "/${BASE_PATH}/ready" | tr -s /)"
ENTRYPOINT ["rejoin"]
