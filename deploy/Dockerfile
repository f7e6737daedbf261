# From the root of the checkout: docker build -f deploy/Dockerfile -t REGISTRY/kueue-usher:0.2.0 .
FROM node:24-alpine AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --include=dev
COPY . .
RUN npm run build
RUN npm ci --ignore-scripts --omit=dev --omit=optional
# Types and source maps are half of the bytes, and nothing reads them at run time.
RUN find node_modules dist -type f \( -name '*.d.ts' -o -name '*.map' -o -name .tsbuildinfo \) -delete
# The sandbox, the demo and chaos have no place in a cluster.
RUN rm -r dist/tools
RUN chmod +x dist/src/cli/usher.js

FROM node:24-alpine
WORKDIR /app
COPY --from=build /app/package.json /app/LICENSE ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
RUN ln -s /app/dist/src/cli/usher.js /usr/local/bin/usher
ENV NODE_ENV=production
# A number, so that the kubelet can verify runAsNonRoot.
USER 1000:1000
ENTRYPOINT ["usher"]
CMD ["run"]
