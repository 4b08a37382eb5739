"""The script that runs on the cluster in cluster deploy mode: `driver.py PLATFORM COMMAND ...`.

It must start under any Python 3, so it quotes its generic annotations, and imports wherefrom only after it has
checked the interpreter.
"""

import os
import platform
import sys
import traceback
from contextlib import suppress

MAX_MESSAGE_LENGTH = 3000  # YARN forwards the last 4,096 bytes of stderr


def describe_platform() -> str:
    """Return the Python version, operating system and CPU architecture, which compiled packages depend on."""
    return f"Python {sys.version_info.major}.{sys.version_info.minor} on {platform.system()} {platform.machine()}"


def main() -> int:
    """Run the command in `sys.argv`, print its error message on one line, and return its exit code."""
    exit_code, message = _try_command(sys.argv[1], sys.argv[2:])
    if exit_code:
        single_line_message = " ".join(message.splitlines())
        error_line = "wherefrom: " + single_line_message[:MAX_MESSAGE_LENGTH]
        print(error_line, file=sys.stderr, flush=True)
        is_on_yarn = "CONTAINER_ID" in os.environ
        if is_on_yarn:
            _report_failure_to_yarn(exit_code, error_line)
    return exit_code


def _try_command(package_platform: str, command: "list[str]") -> "tuple[int, str]":
    if package_platform != describe_platform():
        return 2, (
            f"The driver has {describe_platform()}, and the packages were built for {package_platform}. "
            "Set PYSPARK_PYTHON to that version of Python, and submit from a machine with the cluster's platform."
        )
    try:
        from wherefrom.jobs import cli

        return cli.try_command(command)
    except Exception as error:
        traceback.print_exc()
        return 1, f"{type(error).__name__}: {error}"


def _report_failure_to_yarn(exit_code: int, error_line: str) -> None:
    """Halt the JVM. YARN forwards the exit code and stderr only of a JVM that exits without unregistering."""
    from pyspark.java_gateway import launch_gateway
    from pyspark.sql import SparkSession

    with suppress(Exception):  # the call to `halt` gets no response
        spark = SparkSession.getActiveSession()
        if spark:
            spark.stop()
        java_lang = launch_gateway().jvm.java.lang
        java_lang.System.err.write(f"\n{error_line}\n".encode(errors="replace"))
        java_lang.Runtime.getRuntime().halt(exit_code)


if __name__ == "__main__":
    sys.exit(main())
