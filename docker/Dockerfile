# Build from the project's root: docker build -f docker/Dockerfile -t streamclf .
FROM python:3.15-slim AS build
COPY pyproject.toml README.md /source/
COPY streamclf /source/streamclf
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir "/source[cluster]"

FROM python:3.15-slim
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH STREAMCLF_CACHE_DIR=/opt/kernels
# Kernels are compiled for this machine's processor. On another, they are compiled again on first use.
COPY docker/compile_kernels.py /opt/
RUN python /opt/compile_kernels.py && chmod 755 /opt/kernels \
    && useradd --create-home --uid 1000 streamclf && install -d -o streamclf /work
USER streamclf
WORKDIR /work
CMD ["streamclf", "--help"]
