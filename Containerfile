# The worker and the gateway. BASE is any Debian image with Python 3.11 or later.
ARG BASE=python:3.13-slim
FROM ${BASE}

# git for repositories, and nsenter to reach the network of a sandbox.
RUN command -v git && command -v nsenter \
    || (apt-get update && apt-get install -y --no-install-recommends git util-linux && rm -rf /var/lib/apt/lists/*)

WORKDIR /opt/forge
COPY requirements.txt .
# Behind a company's mirror, pass its CA bundle as the secret `ca`.
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
    && python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --quiet --no-cache-dir --require-hashes -r requirements.txt

COPY . .
RUN /opt/venv/bin/python -m compileall -q . && echo /opt/forge > "$(echo /opt/venv/lib/python*/site-packages)/forge.pth"

WORKDIR /
ENTRYPOINT ["/opt/venv/bin/python", "-P", "-m", "forge"]
CMD ["worker", "--log", "json"]
