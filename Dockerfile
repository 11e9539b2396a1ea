# The agent, for a Kubernetes cluster. See docs/kubernetes.md.
ARG BASE=node:24-trixie-slim
ARG NATS=nats:2.15-alpine

FROM ${NATS} AS nats

FROM ${BASE} AS build
WORKDIR /opt/troupe
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM ${BASE}
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates tini \
 && rm -rf /var/lib/apt/lists/*
COPY --from=nats /usr/local/bin/nats-server /usr/local/bin/
WORKDIR /opt/troupe
COPY --from=build /opt/troupe/package.json ./
COPY --from=build /opt/troupe/node_modules node_modules
COPY --from=build /opt/troupe/proto proto
COPY --from=build /opt/troupe/dist dist
RUN ln -s /opt/troupe/dist/main.js /usr/local/bin/troupe
ENV TROUPE_STATE_DIR=/var/lib/troupe
EXPOSE 7420
ENTRYPOINT ["tini", "--", "troupe"]
CMD ["--help"]
