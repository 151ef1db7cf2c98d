"""Secrets from Prefect's blocks, for workers that have none in their environment."""

from contextlib import suppress

from prefect.blocks.system import Secret
from prefect.client.orchestration import get_client
from prefect.exceptions import ObjectNotFound

from cleargate import credentials


def load_secret_blocks() -> None:
    """A Secret block named `openai-api-key` stands in for OPENAI_API_KEY, and so on."""
    with get_client(sync_client=True) as client:
        for name in credentials.NAMES:
            with suppress(ObjectNotFound):
                block = name.lower().replace("_", "-")
                found = client.read_block_document_by_name(block, Secret.get_block_type_slug())
                credentials.provide(name, str(found.data["value"]))
