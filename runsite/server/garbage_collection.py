"""Tuning Python's garbage collector for long-lived processes."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def suspend_collection() -> Iterator[None]:
    """For the imports at process start. They create almost no garbage, so their objects are frozen uncollected."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def tune_collection() -> None:
    """Call this after all imports. A full collection would otherwise traverse every module, which takes tens of ms."""
    gc.collect()
    gc.freeze()
    # Ended runs leave reference cycles, which accumulate if full collections are also infrequent.
    gc.set_threshold(20_000, 10, 1)
