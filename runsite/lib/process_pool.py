"""Call CPU-bound pure functions in child processes, so that they cannot hold the web process's GIL.

A call with a small input first goes to the fast queue, which has a short CPU limit. Large inputs, and calls that exceed
that limit, go to the slow queue, so they never delay small ones. Arguments must be hashable and picklable.
"""

import asyncio
import io
import pickle
import resource
import signal
import subprocess
import sys
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, cast

PROCESSES_PER_QUEUE = 2
MAX_FAST_INPUT_SIZE = 20_000
FAST_CPU_SECONDS = 0.5
SLOW_CPU_SECONDS = 3
SLOW_CPU_SECONDS_PER_CHARACTER = 40e-6
MAX_MEMORY_BYTES = 2 * 2**30
MAX_CACHED_INPUT_SIZE = 4_000_000
CACHE_ENTRY_OVERHEAD = 1000
MAX_BLOCKING_SECONDS = 0.05

type Call = tuple[Callable[..., Any], tuple[Hashable, ...]]


class ComputationError(Exception):
    """The child process ended without a result."""


class ResourceLimitError(ComputationError):
    """The call exceeded its CPU time or memory limit, and would do so again."""


class _ResultPendingError(Exception):
    def __init__(self, future: Future[Any]) -> None:
        self.future = future


_fast_queue = ThreadPoolExecutor(PROCESSES_PER_QUEUE, thread_name_prefix="fast-computation")
_slow_queue = ThreadPoolExecutor(PROCESSES_PER_QUEUE, thread_name_prefix="slow-computation")
_thread_state = threading.local()
_cache: OrderedDict[Call, Future[Any]] = OrderedDict()
_cache_size = 0
_cache_lock = threading.Lock()
# Set by `retry_until_computed`. It keeps the futures of earlier attempts, which the cache may have evicted.
_attempt_futures: ContextVar[dict[Call, Future[Any]] | None] = ContextVar("attempt_futures", default=None)


def _get_input_size(value: object) -> int:
    if isinstance(value, tuple):
        return sum(map(_get_input_size, value))
    return len(value) if isinstance(value, str) else 0


def _call_child(call: Call, cpu_seconds: float) -> Any:
    """Each thread of a queue owns one child, which exits when its standard input is closed."""
    child: subprocess.Popen[bytes] | None = getattr(_thread_state, "child", None)
    if child is None or child.poll() is not None:
        command = [sys.executable, "-I", "-m", __name__]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)
        _thread_state.child = child
    assert child.stdin and child.stdout
    try:
        pickle.dump((call, cpu_seconds), child.stdin)
        child.stdin.flush()
        result, error = pickle.load(child.stdout)
    except OSError, EOFError, pickle.UnpicklingError:
        child.communicate()
        if child.returncode == -signal.SIGPROF:
            raise ResourceLimitError(f"{call[0].__name__} exceeded {cpu_seconds:.1f} s of CPU time.") from None
        raise ComputationError(f"The process of {call[0].__name__} exited with code {child.returncode}.") from None
    if isinstance(error, MemoryError):
        raise ResourceLimitError(f"{call[0].__name__} exceeded {MAX_MEMORY_BYTES:,} bytes of memory.")
    if error:
        raise error
    return result


def _run_slow(call: Call, future: Future[Any]) -> None:
    cpu_seconds = SLOW_CPU_SECONDS + SLOW_CPU_SECONDS_PER_CHARACTER * _get_input_size(call[1])
    try:
        future.set_result(_call_child(call, cpu_seconds))
    except Exception as error:
        future.set_exception(error)


def _run_fast(call: Call, future: Future[Any]) -> None:
    try:
        future.set_result(_call_child(call, FAST_CPU_SECONDS))
    except ComputationError:
        _slow_queue.submit(_run_slow, call, future)
    except Exception as error:
        future.set_exception(error)


def submit[T](function: Callable[..., T], *arguments: Hashable) -> Future[T]:
    """Start a call whose result is not cached."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()  # Several callers may share it, so none may cancel it.
    if _get_input_size(arguments) <= MAX_FAST_INPUT_SIZE:
        _fast_queue.submit(_run_fast, (function, arguments), future)
    else:
        _slow_queue.submit(_run_slow, (function, arguments), future)
    return future


def _has_transient_error(future: Future[Any]) -> bool:
    return future.done() and not isinstance(future.exception(), ResourceLimitError | None)


def _submit_cached(call: Call) -> Future[Any]:
    global _cache_size
    with _cache_lock:
        future = _cache.get(call)
        if future is None:
            _cache_size += _get_input_size(call[1]) + CACHE_ENTRY_OVERHEAD
        if future is None or _has_transient_error(future):
            future = _cache[call] = submit(call[0], *call[1])
        _cache.move_to_end(call)
        while _cache_size > MAX_CACHED_INPUT_SIZE:
            (_, evicted_arguments), _ = _cache.popitem(last=False)
            _cache_size -= _get_input_size(evicted_arguments) + CACHE_ENTRY_OVERHEAD
        return future


def compute[T](function: Callable[..., T], *arguments: Hashable) -> T:
    """Wait for `function(*arguments)`. Equal calls share one result, which callers must not modify."""
    call = (function, arguments)
    attempt_futures = _attempt_futures.get()
    if attempt_futures is None:
        return _submit_cached(call).result()
    if call not in attempt_futures:
        attempt_futures[call] = _submit_cached(call)
    future = attempt_futures[call]
    if not wait([future], MAX_BLOCKING_SECONDS).done:
        raise _ResultPendingError(future)
    return future.result()


async def retry_until_computed[T](
    run_in_thread: Callable[[Callable[[], T]], Awaitable[T]], function: Callable[..., T], *arguments: object
) -> T:
    """Run a read-only `function` on a shared thread pool without letting it wait there for a slow `compute`.

    Such an attempt is abandoned, and repeated once the result is ready.
    """
    futures: dict[Call, Future[Any]] = {}

    def run_attempt() -> T:
        with _attempt_futures.set(futures):
            return function(*arguments)

    while True:
        try:
            return await run_in_thread(run_attempt)
        except _ResultPendingError as pending:
            with suppress(Exception):  # The next attempt raises it where the caller handles it.
                await asyncio.wrap_future(pending.future)


def _serve_calls() -> None:
    requests = cast(io.BufferedReader, sys.stdin.buffer)
    responses = sys.stdout.buffer
    sys.stdout = sys.stderr
    with suppress(ValueError):  # macOS rejects this limit.
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    set_cpu_timer = partial(signal.setitimer, signal.ITIMER_PROF)  # SIGPROF ends the process, also inside C code.
    while requests.peek(1):
        (function, arguments), cpu_seconds = pickle.load(requests)
        set_cpu_timer(cpu_seconds)
        try:
            response: tuple[Any, Exception | None] = (function(*arguments), None)
        except Exception as error:
            response = (None, error.with_traceback(None))
        set_cpu_timer(0)
        pickle.dump(response, responses)
        responses.flush()


if __name__ == "__main__":
    _serve_calls()
