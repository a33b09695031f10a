"""CPU-bound calls run in child processes, within limits, and slow ones do not delay fast ones."""

import asyncio
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from runsite.lib import markdown, process_pool

LARGE_TEXT = "x" * (process_pool.MAX_FAST_INPUT_SIZE + 1)


def test_catastrophic_backtracking_is_stopped_by_cpu_limit(monkeypatch):
    monkeypatch.setattr(process_pool, "FAST_CPU_SECONDS", 0.05)
    monkeypatch.setattr(process_pool, "SLOW_CPU_SECONDS", 0.05)
    with pytest.raises(process_pool.ResourceLimitError):
        process_pool.compute(re.findall, "(a+)+b", "a" * 60)
    assert process_pool.compute(re.findall, "a", "a") == ["a"]


def test_markdown_over_cpu_limit_is_rendered_as_escaped_text(monkeypatch):
    monkeypatch.setattr(process_pool, "SLOW_CPU_SECONDS", 0.01)
    monkeypatch.setattr(process_pool, "SLOW_CPU_SECONDS_PER_CHARACTER", 0)
    assert markdown.render_markdown("*<b>* " * 20_000).startswith('<p class="user-text">*&lt;b&gt;* ')


def test_exception_propagates_to_caller():
    with pytest.raises(ValueError, match="invalid literal"):
        process_pool.compute(int, "x")


def test_exited_child_is_replaced():
    with pytest.raises(process_pool.ComputationError, match="code 3"):
        process_pool.compute(os._exit, 3)
    assert process_pool.compute(len, LARGE_TEXT) == len(LARGE_TEXT)


def test_slow_call_blocks_neither_fast_queue_nor_shared_thread(tmp_path):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)

    def read_fifo():
        """The unused argument makes the input large."""
        return process_pool.compute(subprocess.check_output, ("sh", "-c", f"cat {fifo}", LARGE_TEXT))

    async def run_both_calls(thread):
        def run_in_thread(function):
            return asyncio.wrap_future(thread.submit(function))

        slow_call = asyncio.create_task(process_pool.retry_until_computed(run_in_thread, read_fifo))
        await asyncio.sleep(0)
        try:
            assert await asyncio.wait_for(run_in_thread(lambda: process_pool.compute(len, "fast")), 20) == 4
        finally:
            await asyncio.to_thread(fifo.write_text, "slow")
        assert await slow_call == b"slow"

    # Playwright may have left an event loop running in the main thread.
    with ThreadPoolExecutor(1) as shared_thread, ThreadPoolExecutor(1) as loop_thread:
        loop_thread.submit(asyncio.run, run_both_calls(shared_thread)).result()
