FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY guardian guardian
# Add msk for Amazon's IAM login: --build-arg EXTRAS=consumers,notify,msk
ARG EXTRAS=consumers,notify
RUN python -m venv /opt/guardian && /opt/guardian/bin/pip install --no-cache-dir ".[${EXTRAS}]"

FROM python:3.13-slim
COPY --from=build /opt/guardian /opt/guardian
WORKDIR /app
COPY consumers consumers
ENV PATH=/opt/guardian/bin:$PATH PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1 XDG_STATE_HOME=/var/lib/guardian
RUN install -d -o 10001 -g 10001 /var/lib/guardian
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 9308
ENTRYPOINT ["guardian"]
CMD ["watch", "--listen", "0.0.0.0:9308"]
