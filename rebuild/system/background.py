"""Work on threads that Ctrl-C does not wait for, since a read from the network cannot be ended."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")


def in_background(job: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def await_result(work: Coroutine[Any, Any, T]) -> T:
    """On a loop and a thread of its own, since the caller's thread may have a loop."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    running = in_background(lambda: loop.run_until_complete(task))
    try:
        return running.result()
    finally:
        # After Ctrl-C, the task must unwind before its caller goes on.
        loop.call_soon_threadsafe(task.cancel)
        wait([running])
