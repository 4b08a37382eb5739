"""Rewrite the library's messages, which name Python parameters, so that they name command-line flags."""

import dataclasses
import re

from wherefrom.jobs.options import Options

_FLAG_BY_PARAMETER = {
    **{field.name: "--" + field.name.replace("_", "-") for field in dataclasses.fields(Options)},
    "inputs": "INPUT",
    "paths": "INPUT",
    "overrides": "--set",
    "input.columns": "--columns",
    "input.encoding": "--encoding",
    "input.format": "--input-format",
}
_PARAMETER_PATTERN = re.compile(r"`([a-z_]+(?:\.[a-z_]+)?)(?:=([^`]*))?`")


def replace_parameters_with_flags(message: str) -> str:
    """Return `message` with each parameter or setting in backticks replaced by its flag.

    `per="site"` becomes --per site, `explain=True` becomes --explain, and `tweets.clusters=5` becomes
    --set tweets.clusters=5. Other text in backticks is unchanged.
    """
    return _PARAMETER_PATTERN.sub(_format_flag, message)


def _format_flag(match: re.Match[str]) -> str:
    name, value = match.groups()
    if flag := _FLAG_BY_PARAMETER.get(name):
        if value in (None, "True"):
            return flag
        unquoted_value = value.strip('"')
        return f"{flag} {unquoted_value}"
    is_setting = "." in name
    if is_setting and value:
        return f"--set {name}={value}"
    return match[0]
