# This image is not built in CI. See docs/install.md.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /caddy ./cmd/caddy && mkdir /data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /caddy /usr/local/bin/caddy
COPY --from=build --chown=nonroot:nonroot /data /data
COPY examples/Caddyfile /etc/caddy/Caddyfile
ENV XDG_DATA_HOME=/data XDG_CONFIG_HOME=/data
# Acknowledged events live here, so it must outlast the container.
VOLUME /data
EXPOSE 8080
# It waits out a rebuild of the index or an upgrade of the store.
HEALTHCHECK --interval=15s --timeout=5s --start-period=5m CMD ["caddy", "bonafide", "ready"]
ENTRYPOINT ["caddy"]
CMD ["run", "--config", "/etc/caddy/Caddyfile"]
