name: firstpose

x-replica: &replica
  build: ..
  environment:
    FIRSTPOSE_TOKEN: ${FIRSTPOSE_TOKEN:?set FIRSTPOSE_TOKEN to a long random text, which the replicas share}
  init: true
  restart: unless-stopped
  mem_limit: 3g
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  firstpose-0: *replica
  firstpose-1: *replica
  proxy:
    image: nginx:1.28-alpine
    user: "101:101"
    read_only: true
    tmpfs: [/tmp]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    ports: ["127.0.0.1:8000:8080"]
    restart: unless-stopped
    cap_drop: [ALL]
    depends_on:
      firstpose-0: { condition: service_healthy, restart: true }
      firstpose-1: { condition: service_healthy, restart: true }
