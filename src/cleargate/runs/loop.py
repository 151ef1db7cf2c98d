"""An event loop on a thread of its own.

It lasts for all of a run's rounds, so connections are kept; and it does not care whether the caller
has a loop running, as a notebook does.
"""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import wait
from typing import Any, TypeVar

T = TypeVar("T")
_GRACE_SECONDS = 6  # the MCP SDK takes over 4 to kill a server that will not stop


class Loop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            while not wait([future], timeout=0.5).done:
                pass  # waking up lets a signal that another thread received be handled
            return future.result()
        finally:
            future.cancel()

    def close(self, last: Coroutine[Any, Any, None]) -> None:
        """Cancel what is running, do one last thing, and stop. Users' code cannot hold that up."""

        async def wind_down() -> None:
            if running := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in running:
                    task.cancel()
                await asyncio.wait(running, timeout=1)
            await last
            await self._loop.shutdown_asyncgens()

        wait([asyncio.run_coroutine_threadsafe(wind_down(), self._loop)], _GRACE_SECONDS)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(1)
        if not self._thread.is_alive():
            self._loop.close()
