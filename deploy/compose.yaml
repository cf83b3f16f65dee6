# Orthanc with dicomnode behind it. Send mammograms to ORTHANC on port 4242.
#   ORTHANC_PASSWORD=... docker compose -f deploy/compose.yaml up --detach --build
#   docker compose -f deploy/compose.yaml exec dicomnode dicomnode password
services:
  dicomnode:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      target: cpu
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["node-data:/data", "node-config:/config"]

  orthanc:
    image: orthancteam/orthanc
    restart: unless-stopped
    ports: ["127.0.0.1:4242:4242", "127.0.0.1:8042:8042"]
    volumes: ["orthanc-data:/var/lib/orthanc/db", "./route-to-dicomnode.lua:/scripts/route-to-dicomnode.lua:ro"]
    environment:
      ORTHANC__LUA_SCRIPTS: '["/scripts/route-to-dicomnode.lua"]'
      ORTHANC__DICOM_MODALITIES: '{"dicomnode": ["MAMMOCAD", "dicomnode", 11112]}'
      ORTHANC__LUA_HEART_BEAT_PERIOD: "1"
      ORTHANC__REGISTERED_USERS: '{"admin": "${ORTHANC_PASSWORD:?choose a password for Orthanc}"}'

volumes:
  node-data:
  node-config:
  orthanc-data:
