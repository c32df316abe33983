FROM python:3.14-slim AS build
WORKDIR /app
ARG REQUIREMENTS=runtime
COPY requirements/runtime.txt requirements/cluster.txt requirements/
RUN python -m venv --without-pip /opt/venv \
 && pip --python /opt/venv/bin/python install --no-cache-dir --require-hashes -r requirements/$REQUIREMENTS.txt
COPY pyproject.toml README.md ./
COPY sparsetd sparsetd
COPY schemas schemas
COPY storage storage
COPY service service
RUN pip --python /opt/venv/bin/python install --no-cache-dir --no-deps .

FROM python:3.14-slim
COPY --from=build /opt/venv /opt/venv
RUN install -d -o 10001 -g 10001 /data
USER 10001:10001
WORKDIR /data
ENV PATH=/opt/venv/bin:$PATH SPARSETD_HOST=0.0.0.0 SPARSETD_PORT=8000 SPARSETD_DATA_DIR=/data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
  CMD python -c "import http.client as h; c = h.HTTPConnection('127.0.0.1', $SPARSETD_PORT); c.request('GET', '/health'); assert c.getresponse().status == 200"
CMD ["sparsetd", "serve"]
