# The deployment that a sharded run starts its child flow runs from. See servers.md.
#   prefect deploy --prefect-file deployments/shards.yaml --all
name: cleargate-shards

# A worker must find the suite: at the run's own path, or at the same path relative to its working
# directory. To fetch it again for each shard, add a prefect.deployments.steps.git_clone step.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

deployments:
  - name: shard
    entrypoint: cleargate.flows.shard.shard
    description: Makes some of a run's draws. Only a run of evaluate starts it.
    work_pool:
      name: cleargate-shards
