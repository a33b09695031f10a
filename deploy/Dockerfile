# Build from the repository's root: docker build -f deploy/Dockerfile -t runsite .
FROM python:3.15-slim-trixie AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY . .
RUN UV_PROJECT_ENVIRONMENT=/opt/runsite uv sync --locked --no-dev --no-editable --compile-bytecode

FROM python:3.15-slim-trixie
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap postgresql-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 runsite
COPY --from=build /opt/runsite /opt/runsite
ENV PATH=/opt/runsite/bin:$PATH RUNSITE_DATA=/home/runsite/data RUNSITE_LOG_FORMAT=json RUNSITE_LOG_LEVEL=INFO
USER runsite
WORKDIR /home/runsite
EXPOSE 8780
ENTRYPOINT ["runsite"]
CMD ["web", "--host", "0.0.0.0", "--allow-network"]
