"""Coroutines that are run to their end from plain code."""

import asyncio
import signal
import threading

import pytest

from rebuild.system.background import await_result


def test_the_caller_may_have_a_loop_of_its_own():
    async def caller():
        return await_result(asyncio.sleep(0, "done"))

    assert asyncio.run(caller()) == "done"


def test_after_ctrl_c_the_work_has_unwound():
    unwound = []

    async def work():
        try:
            await asyncio.sleep(0.2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(0.05)
            unwound.append(True)

    former = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            await_result(work())
    finally:
        signal.signal(signal.SIGUSR1, former)
    assert unwound
