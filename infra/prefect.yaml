# Puts DuRE's two flows on the work pool "dure", whose workers have DuRE installed:
#   DURE_CONFIG=s3://dure/schedule.yaml prefect --no-prompt deploy --all --prefect-file infra/prefect.yaml
# The schedules below count. Those in DURE_CONFIG are for `dure schedule`.
name: dure
pull: []

definitions:
  shared: &shared
    name: dure
    parameters:
      config: "{{ $DURE_CONFIG }}"
    work_pool:
      name: dure
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW

deployments:
  - <<: *shared
    entrypoint: dure_flows.flows.scheduled.retrain
    schedules:
      - cron: "0 3 * * 1"
        timezone: UTC
  - <<: *shared
    entrypoint: dure_flows.flows.scheduled.refresh
    schedules:
      - interval: 3600
