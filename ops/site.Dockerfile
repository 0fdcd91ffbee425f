FROM python:3.11.13-slim-bookworm

WORKDIR /src

# The dependencies come first, so that a change to the code does not install them again.
COPY requirements-site.txt ./
RUN grep -v '^\.$' requirements-site.txt | pip install --no-cache-dir --no-deps -r /dev/stdin

COPY . .
RUN pip install --no-cache-dir --no-deps . \
    && useradd --uid 10001 --home-dir /tmp corrfl \
    && install -d -o corrfl -m 700 /state

USER 10001
WORKDIR /tmp
ENV OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
ENTRYPOINT ["corrfl"]
