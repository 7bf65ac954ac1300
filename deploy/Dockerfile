# Build from the project's root: docker build -f deploy/Dockerfile -t firsthand .
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/firsthand && /opt/firsthand/bin/pip install --no-cache-dir /source

FROM python:3.11-slim-bookworm
# git and ssh are for `firsthand anchor --git`.
RUN apt-get update \
    && apt-get install -y --no-install-recommends git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /var/lib/firsthand firsthand \
    && install -d -o firsthand -m 700 /var/lib/firsthand /run/gateway
COPY --from=build /opt/firsthand /opt/firsthand
ENV PATH=/opt/firsthand/bin:$PATH FIRSTHAND_HOME=/var/lib/firsthand
USER 10001
VOLUME /var/lib/firsthand
EXPOSE 7455 7456
ENTRYPOINT ["firsthand"]
CMD ["--help"]
