"""Names and tags flow runs, so that Prefect's pages can be searched by suite and version."""

from pathlib import Path

from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext

from cleargate.errors import CleargateError
from cleargate.starter.prefect_file import SUITE_TAG, run_name, suite_tag
from cleargate.suite.load import load_suite


def label_run(action: str, suite: object, detail: object = None) -> None:
    """Names the current flow run like `shop v2 evaluation`, and tags it like `suite:shop`."""
    context = FlowRunContext.get()
    assert context
    assert context.flow_run
    flow_run, name = context.flow_run, run_name(action, suite, detail)
    # A deployment's tag names its default suite, which this run may not be about.
    tags = [tag for tag in flow_run.tags if not tag.startswith(SUITE_TAG)]
    if suite:
        tags.append(suite_tag(suite))
    with get_client(sync_client=True) as client:
        client.update_flow_run(flow_run.id, name=name, tags=tags)
    flow_run.name, flow_run.tags = name, tags


def suite_and_version(path: str, version: str | None = None) -> tuple[str, str | None]:
    """Returns the suite's name, and the version that will run.

    A suite that cannot be read goes by its folder: its failed run must be easy to find too.
    """
    try:
        suite = load_suite(path)
    except CleargateError:
        folder = Path(path).parent if Path(path).suffix else Path(path)
        return folder.name, version
    return suite.name, version or suite.spec.target.prompt
