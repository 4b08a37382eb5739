"""Stage timings and notes. Library code logs them, and a running command displays and records them."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

logger = logging.getLogger("wherefrom")


@dataclass
class RunLog:
    """The log of one command.

    Attributes:
        seconds: The duration of each stage, excluding its nested stages.
        notes: The distinct messages of `log_note`, which are the `notes` of the run record.
        open_stages: The stack of running stages, outermost first.
    """

    seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    open_stages: list[str] = field(default_factory=list)


_current_run_log: ContextVar[RunLog | None] = ContextVar("current_run_log", default=None)


@contextmanager
def record_run_log() -> Iterator[RunLog]:
    """Yield a new log, which records the stages and notes of the block."""
    run_log = RunLog()
    token = _current_run_log.set(run_log)
    try:
        yield run_log
    finally:
        _current_run_log.reset(token)


@contextmanager
def log_stage(name: str) -> Iterator[None]:
    """Log the start of the stage `name`, and add the duration of the block to its total."""
    run_log = _current_run_log.get() or RunLog()
    logger.info("%s", name)
    run_log.open_stages.append(name)
    run_log.seconds.setdefault(name, 0.0)
    start_time = time.monotonic()
    try:
        yield
    finally:
        elapsed_seconds = time.monotonic() - start_time
        finished_stage = run_log.open_stages.pop()
        run_log.seconds[finished_stage] += elapsed_seconds
        if run_log.open_stages:
            parent_stage = run_log.open_stages[-1]
            run_log.seconds[parent_stage] -= elapsed_seconds


def log_note(message: str) -> None:
    """Add `message` to the run's summary or, outside a command, log it as a warning."""
    run_log = _current_run_log.get()
    if run_log is None:
        logger.warning("%s", message)
    elif message not in run_log.notes:
        run_log.notes.append(message)
