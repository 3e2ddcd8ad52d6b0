# `docker build .` gives the snapwarden image. The other targets stand in for external-snapshotter's images of the
# same names: charts pass only arguments to those, so each has the entry point that its namesake has.

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Since 2.34, a static glibc resolves host names with no shared library. `cargo rustc` gives the flag to the last link
# alone; procedural macros cannot be built with it.
RUN cargo rustc --release --locked --bin snapwarden -- -C target-feature=+crt-static
RUN install -D -m 755 target/release/snapwarden /image/snapwarden \
 && install -D -m 644 LICENSE /image/LICENSE \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
 && ln -s snapwarden /image/csi-snapshotter \
 && ln -s snapwarden /image/snapshot-controller \
 && ln -s snapwarden /image/snapshot-conversion-webhook

# No USER: a driver's socket often belongs to root. The manifests set a user wherever they can.
FROM scratch AS base
LABEL org.opencontainers.image.title="snapwarden" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /image/ /

FROM base AS csi-snapshotter
ENTRYPOINT ["/csi-snapshotter"]

FROM base AS snapshot-controller
ENTRYPOINT ["/snapshot-controller"]

FROM base AS snapshot-conversion-webhook
ENTRYPOINT ["/snapshot-conversion-webhook"]

FROM base AS snapwarden
ENTRYPOINT ["/snapwarden"]
