# cleargate's deployments. With PREFECT_API_URL set, in this folder:
#   prefect work-pool create cleargate --type process
#   prefect deploy --all
#   cleargate alerts
#   prefect worker start --pool cleargate
name: cleargate
deployments:
- name: evaluate
  entrypoint: cleargate.flows.evaluate.evaluate
  parameters:
    suite: fixtures/advisory/suite.yaml
  tags:
  - cleargate
  - suite:advisory
  work_pool:
    name: cleargate
- name: on_prompt_version
  entrypoint: cleargate.flows.on_prompt_version.on_prompt_version
  parameters:
    suites:
    - fixtures/advisory/suite.yaml
  triggers:
  - type: event
    expect:
    - cleargate.prompt-version.deployed
    parameters:
      suite: '{{ event.payload.get("suite") }}'
      version: '{{ event.payload.get("version") }}'
      prompt_sha256: '{{ event.payload.get("prompt_sha256") }}'
  tags:
  - cleargate
  - suite:advisory
  work_pool:
    name: cleargate
- name: weekly_drift
  entrypoint: cleargate.flows.weekly_drift.weekly_drift
  parameters:
    suite: fixtures/advisory/suite.yaml
  schedules:
  - slug: advisory
    cron: 0 7 * * 1
    timezone: UTC
    parameters:
      suite: fixtures/advisory/suite.yaml
  tags:
  - cleargate
  - suite:advisory
  work_pool:
    name: cleargate
