"""The entry point. The exit code is 0 on success, 2 on a user error and 1 on any other failure."""

import io
import os
import sys
import traceback
from collections.abc import Callable, Sequence

from wherefrom.jobs.arguments import parse_arguments
from wherefrom.jobs.flags import replace_parameters_with_flags
from wherefrom.jobs.options import Options
from wherefrom.runtime.errors import RunError
from wherefrom.runtime.settings import Settings, load_settings

INTERRUPTED_EXIT_CODE = 130  # 128 + SIGINT


def main(arguments: Sequence[str] | None = None, before_spark: Callable[[Options], None] | None = None) -> int:
    """Run a command, print its error message if it fails, and return its exit code.

    Args:
        arguments: The command line without the program name. The default is `sys.argv[1:]`.
        before_spark: Called with the options after they are validated and before Spark starts.
    """
    if arguments is None:
        arguments = sys.argv[1:]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr does: the output quotes the input
    exit_code, message = try_command(arguments, before_spark)
    if exit_code:
        print(f"wherefrom: {message}", file=sys.stderr)
    return exit_code


def try_command(arguments: Sequence[str], before_spark: Callable[[Options], None] | None = None) -> tuple[int, str]:
    """Run a command, and return its exit code and its error message, which is empty on success.

    Args:
        arguments: The command line without the program name.
        before_spark: Called with the options after they are validated and before Spark starts.
    """
    try:
        options = parse_arguments(arguments)
        settings = load_command_settings(options)
        if before_spark and options.command != "inspect":
            before_spark(options)
        _dispatch_command(options, settings)
    except RunError as error:
        if os.environ.get("WHEREFROM_SPARK_LOG"):
            traceback.print_exc()
        return error.exit_code, replace_parameters_with_flags(str(error))
    except KeyboardInterrupt:
        return INTERRUPTED_EXIT_CODE, "interrupted. Run the same command again to finish it."
    return 0, ""


def load_command_settings(options: Options) -> Settings:
    """Return the settings of `options`: --config, then --set, then the flags that stand for a setting."""
    flag_values = {
        "input.columns": ",".join(options.columns),
        "input.encoding": options.encoding,
        "input.format": options.input_format,
    }
    flag_overrides = [f"{setting}={value}" for setting, value in flag_values.items() if value]
    return load_settings(options.config, [*options.overrides, *flag_overrides])


def _dispatch_command(options: Options, settings: Settings) -> None:
    # The imports are deferred so that invalid options or settings are reported without loading Spark.
    if options.command == "demo":
        from wherefrom.jobs.demo.command import run_demo

        run_demo(options, settings)
    elif options.command == "inspect":
        from wherefrom.jobs.inspection import run_inspection

        run_inspection(options, settings)
    else:
        from wherefrom.jobs.runner import run_command

        run_command(options, settings)


if __name__ == "__main__":
    sys.exit(main())
