# Gives the trainer one NVIDIA GPU: docker compose -f compose.yaml -f compose.gpu.yaml up
services:
  trainer:
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
