# Gives the trainer one NVIDIA GPU: docker compose -f compose.yaml -f compose.gpu.yaml up
services:
  trainer:
    environment:
      # A GPU that cannot be used is then a fault with its cause. By default the trainer would take the CPU.
      CORRFL_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
