"""The interface between the runner and the module of a command."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass

from wherefrom.jobs.options import Options
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.inputs import Inputs
from wherefrom.runtime.run import Run

# A module cannot declare this itself, because it fails to import without the extra.
_EXTRA_BY_COMMAND = {"pages crawl": "crawl", "pages whois": "crawl"}


@dataclass(frozen=True)
class Job:
    """The declarations of a command's module. The module of `tweets extract` is `wherefrom.jobs.tweets.extract`.

    Attributes:
        main: The module's `main(run, options)`, which writes to `run.output_directory`.
        accepts_empty_input: The module's optional `ACCEPTS_EMPTY_INPUT`. If true, an empty input directory gives
            an empty output instead of an error, so that a chain of scheduled runs continues.
        validate_inputs: The module's optional `validate_inputs(inputs, empty_directories)`, which is called
            before the output is locked.
    """

    main: Callable[[Run, Options], None]
    accepts_empty_input: bool
    validate_inputs: Callable[[Inputs, list[str]], None] | None


def load_job(command: str) -> Job:
    """Import and return the job of `command`, such as "tweets extract".

    This runs while Spark starts, so it also calls the `preload_data` function of the job's package, if there is one.

    Raises:
        UserError: The command needs an extra that is not installed.
    """
    product, name = command.split()
    package_name = f"wherefrom.jobs.{product}"
    try:
        module = importlib.import_module(f"{package_name}.{name}")
    except ModuleNotFoundError as error:
        extra = _EXTRA_BY_COMMAND.get(command)
        if extra is None:
            raise
        raise UserError(
            f"`{command}` needs {error.name}. Install wherefrom with its extra: pip install '.[{extra}]'."
        ) from error
    package = importlib.import_module(package_name)
    if hasattr(package, "preload_data"):
        package.preload_data()
    return Job(
        main=module.main,
        accepts_empty_input=getattr(module, "ACCEPTS_EMPTY_INPUT", False),
        validate_inputs=getattr(module, "validate_inputs", None),
    )
