# Gives the Ray node every GPU of the host, which needs the NVIDIA Container Toolkit.
services:
  ray-node:
    build: {target: cuda}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
