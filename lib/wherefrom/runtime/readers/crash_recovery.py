"""Read a shard in a child process, and omit the steps that crash it.

Readers process records in batches, so a crash can come long after the step that causes it. That step is found by
bisection: it is the last of the shortest prefix of steps that still crashes.
"""

import io
import pickle
import signal
import tempfile
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import IO, Any, Generic, TypeVar

from pyspark import cloudpickle

from wherefrom.runtime.errors import RunError, UserError
from wherefrom.runtime.isolation import WorkerCrashError, call_isolated, disable_isolation
from wherefrom.runtime.readers.crash_guard import PROGRESS_BYTES, StepPlan, activate_guard

Result = TypeVar("Result")

MAX_CRASHES_PER_SHARD = 50

_TRIAL_STEPS = 1 << 15  # several batches. A trial reads this many at the start, for format detection, and at the end


def read_despite_crashes(read: Callable[[], Result], trial_read: Callable[[], object], label: str) -> Result:
    """Return `read()`, computed in a child process without the steps that crash it.

    After `MAX_CRASHES_PER_SHARD` crashes, the rest of the shard is omitted. The readers count all that they omit.

    Args:
        read: Reads a shard and stores it. It must be repeatable, and take the same steps each time.
        trial_read: Takes the same steps, and stores nothing.
        label: The shard's file, for messages.

    Raises:
        RunError: The process is killed, as for lack of memory, or it crashes whatever is omitted.
    """
    with tempfile.NamedTemporaryFile(prefix="wherefrom-") as progress_file:
        progress_file.truncate(PROGRESS_BYTES)
        reader = _IsolatedRead(read, progress_file, label)
        trial = _IsolatedRead(trial_read, progress_file, label)
        with suppress(WorkerCrashError):
            return reader.run_plan(None)
        plan = StepPlan()
        for crash_count in range(1, MAX_CRASHES_PER_SHARD + 2):
            with suppress(WorkerCrashError):
                return reader.run_plan(plan)
            step = _find_crashing_step(trial, plan, reader.get_step_count())
            if step is None:
                continue
            if step < 0:
                break
            is_last_crash = crash_count >= MAX_CRASHES_PER_SHARD
            plan = replace(plan, stop=step) if is_last_crash else replace(plan, blocked=plan.blocked | {step})
    raise RunError(f"Reading {label} crashes the process, and no record is the cause. Reinstall the dependencies.")


class _IsolatedRead(Generic[Result]):
    def __init__(self, read: Callable[[], Result], progress_file: IO[bytes], label: str) -> None:
        buffer = io.BytesIO()
        _BroadcastInliningPickler(buffer).dump(read)
        self._pickled_read = buffer.getvalue()
        self._progress_file = progress_file
        self._label = label

    def run_plan(self, plan: StepPlan | None) -> Result:
        """Return the result of the read under `plan`, or with no guard for None. A crash raises `WorkerCrashError`."""
        function = partial(_call_guarded, self._pickled_read, plan, self._progress_file.name)
        try:
            return call_isolated(function, preload=partial(pickle.loads, self._pickled_read))
        except WorkerCrashError as crash:
            if plan is not None and crash.exit_code == -signal.SIGKILL:  # with no plan, one page can be the cause
                raise RunError(f"The process that read {self._label} was killed. Check the free memory.") from None
            raise

    def is_crashing(self, plan: StepPlan) -> bool:
        try:
            with suppress(UserError):  # a part of a file may lack what the whole has, such as its header
                self.run_plan(plan)
        except WorkerCrashError:
            return True
        return False

    def get_step_count(self) -> int:
        """Return the number of steps that the last read began."""
        with open(self._progress_file.name, "rb") as file:
            return int.from_bytes(file.read())


class _BroadcastInliningPickler(cloudpickle.CloudPickler):
    """Pickles a `BroadcastValue` with its value, which only Spark's own worker process can load."""

    def reducer_override(self, value: Any) -> Any:
        if hasattr(type(value), "value") and hasattr(type(value), "destroy"):
            return SimpleNamespace, (), {"value": value.value}
        return super().reducer_override(value)


def _call_guarded(pickled_read: bytes, plan: StepPlan | None, progress_path: str) -> Any:
    read = pickle.loads(pickled_read)
    # The first attempt needs no second child process for parsers: after a crash it is repeated with one.
    with disable_isolation() if plan is None else activate_guard(plan, progress_path):
        return read()


def _find_crashing_step(trial: _IsolatedRead[object], plan: StepPlan, step_count: int) -> int | None:
    """Return the first step that crashes, -1 if a read with no step crashes, or None if the crash does not recur."""
    shortened_plan = replace(plan, bypassed=range(_TRIAL_STEPS, step_count - _TRIAL_STEPS))
    if shortened_plan.bypassed and trial.is_crashing(replace(shortened_plan, stop=step_count)):
        plan = shortened_plan
    elif not trial.is_crashing(replace(plan, stop=step_count)):
        return None

    def is_prefix_crashing(stop: int) -> bool:
        return trial.is_crashing(replace(plan, stop=stop))

    distance = 1  # the cause is usually near the crash
    while distance <= step_count and is_prefix_crashing(step_count - distance):
        distance *= 2
    min_stop = max(step_count - distance + 1, 0)
    max_stop = step_count - distance // 2
    return bisect_left(range(step_count + 1), True, min_stop, max_stop, key=is_prefix_crashing) - 1
