FROM python:3.11.13-slim-bookworm

WORKDIR /src

# The dependencies come first, so that a change to the code does not install torch again.
COPY pyproject.toml constraints.txt ./
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > requirements.txt \
    && pip install --no-cache-dir -c constraints.txt -r requirements.txt

COPY . .
RUN pip install --no-cache-dir -c constraints.txt . \
    && useradd --uid 10001 --home-dir /tmp corrfl \
    && mkdir /data \
    && install -d -o corrfl -m 700 /state

USER 10001
WORKDIR /tmp
ENV NUMBA_CACHE_DIR=/tmp/numba OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
ENTRYPOINT ["corrfl"]
