services:
  sparsetd:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    ports:
      # Only this machine can reach it. Before you widen that, set SPARSETD_API_KEY.
      - "127.0.0.1:8000:8000"
    environment:
      SPARSETD_API_KEY: ${SPARSETD_API_KEY:-}
      # True only for as long as the port above is on 127.0.0.1.
      SPARSETD_PORT_IS_GUARDED: "true"
      # Other containers of this project call it by its service name.
      SPARSETD_ALLOWED_HOSTS: sparsetd
    volumes:
      - data:/data

  # docker compose --profile cluster up api
  # Only the two API ports are published. The passwords guard nothing but this private network.
  # Each server is a service of its own, since Compose may give two replicas one port of a range.
  api-2: &api
    profiles: [cluster]
    build: &cluster-build
      context: .
      args: {REQUIREMENTS: cluster}
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:8002:8000"]
    environment:
      <<: &s3
        AWS_ENDPOINT_URL: http://s3:8333
        AWS_ACCESS_KEY_ID: sparsetd
        AWS_SECRET_ACCESS_KEY: ${CLUSTER_PASSWORD:-sparsetd}
      SPARSETD_API_KEY: ${SPARSETD_API_KEY:-}
      SPARSETD_PORT_IS_GUARDED: "true"
      SPARSETD_DATABASE_URL: postgresql://sparsetd:${CLUSTER_PASSWORD:-sparsetd}@postgres/sparsetd
      SPARSETD_ARRAY_URL: s3://sparsetd/arrays
      SPARSETD_DASK_SCHEDULER: tcp://dask-scheduler:8786
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
      dask-worker: {condition: service_started}

  api:
    <<: *api
    ports: ["127.0.0.1:8001:8000"]
    # So `up api` starts both servers, and all that they need.
    depends_on: [api-2]

  dask-scheduler:
    profiles: [cluster]
    build: *cluster-build
    restart: unless-stopped
    command: dask scheduler --no-dashboard
    healthcheck: {disable: true}

  dask-worker:
    profiles: [cluster]
    build: *cluster-build
    init: true
    restart: unless-stopped
    # Dask would count mapped batches as memory in use.
    command: dask worker tcp://dask-scheduler:8786 --nthreads 1 --no-dashboard --memory-limit 0
    deploy: {replicas: 2}
    environment: *s3
    healthcheck: {disable: true}
    depends_on: [dask-scheduler]

  postgres:
    profiles: [cluster]
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: sparsetd
      POSTGRES_PASSWORD: ${CLUSTER_PASSWORD:-sparsetd}
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U sparsetd
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]

  s3:
    profiles: [cluster]
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: server -dir=/data -s3 -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=0
    environment: *s3
    volumes: ["s3:/data"]

  bucket:
    profiles: [cluster]
    build: *cluster-build
    restart: on-failure
    command: [python, -c, "import s3fs; s3fs.S3FileSystem().makedirs('sparsetd', exist_ok=True)"]
    environment: *s3
    healthcheck: {disable: true}
    depends_on: [s3]

volumes:
  data:
  postgres:
  s3:
