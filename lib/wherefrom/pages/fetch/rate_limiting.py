"""Delays between the requests to one server."""

import asyncio
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime


class DeadlineExceededError(Exception):
    """The next request would start after the run's deadline."""


class RateLimiter:
    """Spaces sequential requests: call `await wait()` before each, and `start_pause()` after it.

    Args:
        delay: The initial value of the attribute `delay`.
        deadline: The Unix time after which no request starts. The driver and the executors share the wall clock.

    Attributes:
        delay: The minimum number of seconds between requests.
        requested_delay: The seconds that the server requested for the current pause only.
    """

    def __init__(self, delay: float, deadline: float) -> None:
        self.delay = delay
        self.requested_delay = 0.0
        self._deadline = deadline
        self._pause_start_time = float("-inf")

    async def wait(self) -> None:
        """Sleep until the current pause ends, or raise DeadlineExceededError if that is after the deadline."""
        pause_end_time = self._pause_start_time + max(self.delay, self.requested_delay)
        remaining_seconds = max(pause_end_time - time.monotonic(), 0)
        if time.time() + remaining_seconds > self._deadline:
            raise DeadlineExceededError
        if remaining_seconds:
            await asyncio.sleep(remaining_seconds)

    def start_pause(self, requested_delay: float = 0) -> None:
        """Start a pause of `requested_delay` seconds, or of `delay` if that is longer."""
        self._pause_start_time = time.monotonic()
        self.requested_delay = requested_delay


def parse_retry_after(header: str | None, now: datetime | None = None) -> float | None:
    """Return the seconds that a Retry-After header requests, or None if it is missing or invalid.

    Args:
        header: A number of seconds or an HTTP date (RFC 9110, section 10.2.3).
        now: The time from which a date is measured. The default is the current time.
    """
    text = (header or "").strip()
    if text.isascii() and text.isdigit():
        return float(text)
    try:
        retry_time = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    if retry_time.tzinfo is None:
        retry_time = retry_time.replace(tzinfo=UTC)
    remaining = retry_time - (now or datetime.now(UTC))
    return max(remaining.total_seconds(), 0)
