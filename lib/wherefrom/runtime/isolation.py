"""Call functions in a child process, so that a crash in native code becomes an exception in the caller.

A fork server, which is a new interpreter, forks one worker at a time. It inherits no threads, locks or memory of the
caller, and replaces a crashed worker in milliseconds. Both exit when the caller's end of their socket closes.
"""

import atexit
import gc
import operator
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any, NamedTuple, TypeVar

from wherefrom.runtime.errors import RunError

Item = TypeVar("Item")
Result = TypeVar("Result")

_GC_THRESHOLD = 50_000  # parsers allocate many objects and few cycles
_SERVER_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from wherefrom.runtime.isolation import run_fork_server; run_fork_server(int(sys.argv[1]))"
)
_is_isolation_disabled = ContextVar("is_isolation_disabled", default=False)


class WorkerCrashError(Exception):
    """The worker process terminated during a call.

    Attributes:
        exit_code: The worker's exit code, or the negated number of its signal. Only `call_isolated` sets it.
    """

    exit_code: int | None = None


def call_isolated(function: Callable[[], Result], preload: Callable[[], object]) -> Result:
    """Return `function()`, computed in the worker process. All arguments must be picklable.

    Args:
        function: The call that may crash.
        preload: Imports the modules of `function`. The fork server calls it before it forks a worker, so that
            every worker inherits them.

    Raises:
        WorkerCrashError: The call terminated the worker.
    """
    with _CLIENT.lock:
        if not _CLIENT.has_worker:
            _CLIENT.start_worker(preload)
        try:
            result: Result = _CLIENT.call_function(operator.call, function)
        except WorkerCrashError as crash:
            _CLIENT.start_worker(preload)
            crash.exit_code = _CLIENT.previous_exit_code
            raise
    return result


def map_isolated(
    function: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item], self_test: Callable[[], object]
) -> list[Result | WorkerCrashError]:
    """Apply a batch function to `items` in the worker process. All arguments must be picklable.

    Args:
        function: Returns one result for each item of a batch, independently of the other items.
        items: The batch.
        self_test: Runs the code of `function` on valid input. The fork server calls it after a crash, which also
            fills the caches that later workers inherit.

    Returns:
        For each item its result, or a `WorkerCrashError` if that item alone terminates a new worker.

    Raises:
        RunError: `self_test` crashes too, so the cause is the installation and not an item.
    """
    if not items:
        return []
    if _is_isolation_disabled.get():
        return list(function(items))
    with _CLIENT.lock:
        with suppress(WorkerCrashError):
            return list(_CLIENT.call_function(function, items))
        return _bisect_batch(function, items, self_test)


@contextmanager
def disable_isolation() -> Iterator[None]:
    """Make `map_isolated` run in this process during the block. It is for a worker whose caller retries a crash."""
    token = _is_isolation_disabled.set(True)
    try:
        yield
    finally:
        _is_isolation_disabled.reset(token)


def _bisect_batch(
    function: Callable[[Sequence[Item]], list[Result]],
    items: Sequence[Item],
    self_test: Callable[[], object],
) -> list[Result | WorkerCrashError]:
    """Each attempt has a new worker, so memory that one item corrupts cannot be attributed to another."""
    _CLIENT.start_worker(self_test)
    try:
        return list(_CLIENT.call_function(function, items))
    except WorkerCrashError as crash:
        if len(items) == 1:
            return [crash]
    middle = len(items) // 2
    first_results = _bisect_batch(function, items[:middle], self_test)
    return first_results + _bisect_batch(function, items[middle:], self_test)


class _Server(NamedTuple):
    process: subprocess.Popen[bytes]
    control: Connection


class _Client:
    """The caller's connections to the fork server and to its current worker."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.previous_exit_code: int | None = None  # of the worker before the current one
        self._server: _Server | None = None
        self._worker: Connection | None = None

    @property
    def has_worker(self) -> bool:
        """Whether a worker is connected."""
        return self._worker is not None

    def call_function(self, function: Callable[[Any], Result], argument: object) -> Result:
        """Return `function(argument)`, computed in the worker. Raise `WorkerCrashError` if the worker terminates."""
        worker = self._worker or self.start_worker()
        try:
            _send_object(worker, (function, argument))
            result, error = worker.recv()
        except (EOFError, OSError):
            self._stop_worker()
            raise WorkerCrashError from None
        except BaseException:  # after an interrupt, the pending reply must not be read as the reply to the next call
            self.stop_server()
            raise
        if error is not None:
            raise error
        return result

    def start_worker(self, self_test: Callable[[], object] | None = None) -> Connection:
        """Return the connection to a new worker, which the server forks after it has called `self_test`."""
        self._stop_worker()
        if self._server is None or self._server.process.poll() is not None:
            self._server = _start_server()
        process, control = self._server
        worker, worker_end = Pipe()
        try:
            with worker_end:
                _send_object(control, self_test)
                send_handle(control, worker_end.fileno(), process.pid)
            self.previous_exit_code = control.recv()
        except (EOFError, OSError):
            exit_code = process.wait()
            raise RunError(
                f"The parser process of {sys.executable} terminated with exit code {exit_code} on valid input. "
                "Check the executor's free memory, or reinstall wherefrom's dependencies."
            ) from None
        except BaseException:
            self.stop_server()
            raise
        self._worker = worker
        return worker

    def stop_server(self) -> None:
        """Terminate the fork server, and disconnect its worker. The next call starts a new server."""
        server = self._server
        self._close_connections()
        if server is not None:
            server.process.kill()
            server.process.wait()

    def reset_after_fork(self) -> None:
        """Make a forked caller start its own server: two processes cannot share a connection."""
        self.lock = threading.Lock()
        self._close_connections()

    def _close_connections(self) -> None:
        self._stop_worker()
        if self._server is not None:
            self._server.control.close()
            self._server = None

    def _stop_worker(self) -> None:
        if self._worker is not None:
            self._worker.close()
            self._worker = None


_CLIENT = _Client()
atexit.register(_CLIENT.stop_server)
os.register_at_fork(after_in_child=_CLIENT.reset_after_fork)


def _start_server() -> _Server:
    control, server_end = Pipe()
    with server_end:
        descriptor = server_end.fileno()
        command = [sys.executable, "-c", _SERVER_PROGRAM, str(descriptor), *map(str, sys.path)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[descriptor])
    return _Server(process, control)


def run_fork_server(descriptor: int) -> None:
    """Fork a worker for each socket that arrives on the socket `descriptor`, until the client closes it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the client handles Ctrl-C
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    gc.set_threshold(_GC_THRESHOLD)
    control = Connection(descriptor)
    exit_code = None
    with suppress(EOFError, ConnectionError):
        while True:
            self_test = control.recv()
            worker_end = Connection(recv_handle(control))
            if self_test is not None:
                self_test()
            control.send(exit_code)
            worker_pid = os.fork()
            if worker_pid == 0:
                control.close()
                try:
                    _serve_calls(worker_end)
                finally:
                    os._exit(0)
            worker_end.close()
            _, status = os.waitpid(worker_pid, 0)
            exit_code = os.waitstatus_to_exitcode(status)


def _serve_calls(connection: Connection) -> None:
    while True:
        try:
            function, argument = connection.recv()
            _send_object(connection, (function(argument), None))
        except Exception as error:  # if the client has closed the connection, the reply raises and ends the loop
            error.add_note(traceback.format_exc())
            _send_object(connection, (None, error))


def _send_object(connection: Connection, value: object) -> None:
    connection.send_bytes(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
