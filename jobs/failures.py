"""Translate the exceptions of Spark, Hadoop and object stores into error messages that name a remedy."""

import re
from typing import NamedTuple

from wherefrom.runtime.errors import RunError, UserError


class _KnownFailure(NamedTuple):
    """A failure that has its own error message.

    Attributes:
        pattern: A regex that finds the failure in an exception or a log.
        error_type: The type of the error to raise, which sets the exit code.
        template: The message, with one `{}` for each group of `pattern`.
    """

    pattern: str
    error_type: type[RunError]
    template: str


_OUTPUTS_UNCHANGED = "Earlier outputs are unchanged."
_CHECK_ACCESS = "Check the path, its permissions and your credentials."
# The first match wins.
_KNOWN_FAILURES = [
    _KnownFailure(r"errors\.UserError: (.*)", UserError, "{}"),
    _KnownFailure(
        r"No space left on device|DiskChecker\$DiskOutOfSpace|Disk quota exceeded|QuotaExceededException"
        r"|File too large",
        RunError,
        f"A disk is full. {_OUTPUTS_UNCHANGED} Free space at the output or in spark.local.dir, and run again.",
    ),
    _KnownFailure(
        r'Cannot run program "([^"]*python[^"]*)"',
        UserError,
        "The cluster's machines have no {}. Install it there, or set PYSPARK_PYTHON to their interpreter.",
    ),
    _KnownFailure(
        r"Python in worker has different version:? \(?(\d+)[., ]+(\d+)\)? than that in driver:? (\d+\.\d+)",
        UserError,
        "The executors have Python {}.{}, and the driver {}. Set PYSPARK_PYTHON to the driver's version.",
    ),
    _KnownFailure(
        r"(?s)Error from python worker:.*?(\w+Error: [^\n]*).*PYTHONPATH was",
        UserError,
        "The executors' Python cannot load PySpark ({}). Set PYSPARK_PYTHON to the driver's version.",
    ),
    _KnownFailure(
        r"(Required (?:executor|AM) memory .* is above the max threshold \(\d+ MB\))",
        UserError,
        "{} of a YARN container. Lower --executor-cores, --executor-memory or --driver-memory.",
    ),
    _KnownFailure(
        r"exceeding (?:physical )?memory limits|beyond the 'PHYSICAL' memory limit|OOMKilled",
        RunError,
        f"The cluster killed a container that exceeded its memory limit. {_OUTPUTS_UNCHANGED} "
        "Raise spark.executor.memoryOverhead or spark.driver.memoryOverhead, and run again.",
    ),
    _KnownFailure(
        r"java\.lang\.OutOfMemoryError",
        RunError,
        f"Spark ran out of memory. {_OUTPUTS_UNCHANGED} Raise --driver-memory or --executor-memory, and run again.",
    ),
    _KnownFailure(
        r"^(?:Py4JNetworkError|ConnectionRefusedError)",
        RunError,
        f"Spark has stopped, most likely because it ran out of memory. {_OUTPUTS_UNCHANGED} "
        "Raise --driver-memory, and run again.",
    ),
    _KnownFailure(
        r'No FileSystem for scheme:? "?(\w+)',
        UserError,
        "Hadoop has no file system for {}://. Check the path; for S3, use s3a://.",
    ),
    _KnownFailure(
        r"Class (\S+FileSystem) not found",
        UserError,
        "The connector {} is missing. Add its jar with --packages, such as org.apache.hadoop:hadoop-aws.",
    ),
    _KnownFailure(
        r"(?:AccessDeniedException|AccessControlException|PermissionError|Mkdirs failed to create):? (.*)",
        UserError,
        f"Access was denied: {{}}. {_CHECK_ACCESS}",
    ),
    _KnownFailure(
        r"^OSError: (.*(?:ACCESS_DENIED|NO_SUCH_BUCKET|InvalidAccessKey|SIGNATURE_|[Bb]ucket .* not found"
        r"|Read-only).*)",
        UserError,
        f"The store rejected the request: {{}}. {_CHECK_ACCESS}",
    ),
    _KnownFailure(
        r"^OSError: (.*(?:AWS Error|HDFS failed).*)",
        RunError,
        f"The store failed: {{}}. {_OUTPUTS_UNCHANGED} Run again.",
    ),
    _KnownFailure(
        r"FAILED_READ_FILE\S* Encountered error while reading file (\S+?)\.?\s",
        UserError,
        "{} is damaged, or changed during the run. Restore or regenerate it.",
    ),
]


def find_run_error(error: Exception | str) -> RunError | None:
    """Return the RunError for a known failure, or None if the stack trace is the best available report.

    Args:
        error: An exception, which may have passed through the JVM, or the text of a log.
    """
    text = error if isinstance(error, str) else f"{type(error).__name__}: {error}"
    for failure in _KNOWN_FAILURES:
        if match := re.search(failure.pattern, text):
            message = failure.template.format(*match.groups())
            return failure.error_type(message)
    return None
