FROM python:3.13-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/firstpose && /opt/firstpose/bin/pip install --no-cache-dir .

FROM python:3.13-slim
# The kernels are compiled once, for any x86-64 processor with AVX2. For ARM or older ones: --build-arg CPU=generic
ARG CPU=haswell
ENV PATH=/opt/firstpose/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/firstpose \
    NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES="" \
    FIRSTPOSE_HOST=0.0.0.0 \
    FIRSTPOSE_PORT=8000
COPY --from=build /opt/firstpose /opt/firstpose
RUN install -d -o 10001 -g 10001 /var/cache/firstpose
USER 10001:10001
WORKDIR /
RUN firstpose pose --sample
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=3s --start-period=30s CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['FIRSTPOSE_PORT'])); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["firstpose"]
CMD ["serve"]
