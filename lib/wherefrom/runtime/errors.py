"""Errors that the command line reports as a message, without a stack trace."""


class RunError(Exception):
    """A failure of the machine or the store, such as a full disk. The same command may succeed later.

    Attributes:
        exit_code: The exit code of the command line.
    """

    exit_code = 1


class UserError(RunError):
    """An error that the user can correct. Its message names the file or parameter, the cause and the remedy.

    Write a parameter in backticks, as in "Omit `min_confidence`". The command line prints its flag instead.
    """

    exit_code = 2


class OutputBusyError(UserError):
    """Another run is writing the same output."""
