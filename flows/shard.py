"""One part of a round's *call model* step, started by `evaluate` as a child flow run."""

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.states import Completed

from cleargate.flows.labels import label_run, suite_and_version
from cleargate.runs.shards.mail import ShardJob
from cleargate.tasks import shards as tasks
from cleargate.tasks.step import load_secret_blocks


@flow(name="shard", persist_result=False)
def shard(errand: ShardJob) -> State[None]:
    """Make some of a run's draws, and send it the answers. The run alone decides.

    Args:
        errand: Where to find the suite and the draws to make. The run fills it in.
    """
    load_secret_blocks()
    label_run(f"shard-{errand.shard}", *suite_and_version(errand.path, errand.prompt))
    return Completed(message=f"Sent {tasks.call_model(errand):,} answers.")
