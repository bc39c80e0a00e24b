FROM python:3.11-slim-bookworm

ENV PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 \
    ACCLIMATE_HOME=/data/home \
    HF_HOME=/data/models

# torch.compile builds its kernels with a C and a C++ compiler.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/acclimate
COPY requirements.lock ./
RUN pip install --no-deps -r requirements.lock
COPY pyproject.toml README.md ./
COPY acclimate acclimate
COPY app app
COPY core core
COPY migrations migrations
COPY tasks tasks
RUN pip install --no-deps . \
    && useradd --create-home --uid 1000 acclimate \
    && install -d -o acclimate /data /data/home /data/models /data/storage

USER 1000
WORKDIR /data
EXPOSE 7860
ENTRYPOINT ["acclimate"]
CMD ["serve", "--host", "0.0.0.0"]
