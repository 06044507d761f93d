# A scheduler, two workers and a training job on one host:
#
#   DATA=/path/to/corpus docker compose -f docker/compose.yaml run --build train
#
# Dask has no passwords: whoever reaches the scheduler can run code. So the services share a network
# without a way in or out, and no port is published.
name: streamclf

x-service: &service
  image: streamclf
  networks: [cluster]
  volumes:
    - ${DATA:?set DATA to the folder of training files}:/data:ro
    - work:/work

services:
  scheduler:
    <<: *service
    build: { context: .., dockerfile: docker/Dockerfile }
    command: dask scheduler --host scheduler --port 8786 --dashboard-address 127.0.0.1:0

  worker:
    <<: *service
    command: >-
      dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 4GB
      --dashboard-address 127.0.0.1:0
    depends_on: [scheduler]
    deploy: { replicas: 2 }

  train:
    <<: *service
    command: >-
      streamclf train /data -o /work/corpus.model --summary /work/run.json
      --scheduler tcp://scheduler:8786 --workers 2 --resume
    depends_on: [worker]

networks:
  cluster: { internal: true }

volumes:
  work:
