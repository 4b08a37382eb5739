"""Load settings: the defaults, then a file, then `section.key=value` overrides."""

import difflib
import tomllib
from collections.abc import Iterable, Iterator
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import msgspec

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.settings_schema import Settings

__all__ = ["Settings", "load_settings", "read_config"]

Sections = dict[str, dict[str, Any]]

_OVERRIDES_ORIGIN = "`overrides`"


def load_settings(config: str | PathLike[str] | None = None, overrides: Iterable[str] = ()) -> Settings:
    """Return the default settings, updated from `config` and then from `overrides`.

    Args:
        config: The path of a TOML file.
        overrides: Strings of the form `section.key=value`. Text needs no quotes, and a list no brackets.

    Raises:
        UserError: If a setting does not exist, or its value has the wrong type or is out of range.
    """
    defaults_file = resources.files("wherefrom.conf").joinpath("defaults.toml")
    sections = tomllib.loads(defaults_file.read_text("utf-8"))
    if config:
        for name, value in read_config(config):
            _validate_name(sections, name, origin=str(config))
            _set_value(sections, name, value, origin=str(config))
    overridden_names = {_apply_override(sections, override) for override in overrides}
    return msgspec.convert(sections | {"overridden": sorted(overridden_names)}, Settings)


def read_config(path: str | PathLike[str]) -> Iterator[tuple[str, object]]:
    """Yield the (`section.key`, value) pairs of the TOML file at `path`, without validating them."""
    try:
        document = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read the settings in {path}: {error}. Use a TOML file.") from error
    for section_name, section in document.items():
        if not isinstance(section, dict):  # a key outside any section
            yield section_name, section
            continue
        for key, value in section.items():
            yield f"{section_name}.{key}", value


def _apply_override(sections: Sections, override: str) -> str:
    """Return the name of the setting that `override` has set."""
    name, separator, text = override.partition("=")
    if not separator:
        raise UserError(f"{_OVERRIDES_ORIGIN}: {override} has no value. Write it as section.key=value.")
    name = name.strip()
    _validate_name(sections, name, _OVERRIDES_ORIGIN)
    section_name, _, key = name.partition(".")
    value = _parse_value(text.strip(), current_value=sections[section_name][key])
    _set_value(sections, name, value, _OVERRIDES_ORIGIN)
    return name


def _parse_value(text: str, current_value: object) -> object:
    """Return `text` parsed as the type of `current_value`. Invalid text is returned unchanged, and fails validation."""
    if isinstance(current_value, bool):
        return {"true": True, "false": False}.get(text.lower(), text)
    if isinstance(current_value, list | tuple) and not text.startswith("["):
        example_item = current_value[0] if current_value else ""
        items = [item.strip() for item in text.split(",")]
        return [_parse_value(item, example_item) for item in items if item]
    if isinstance(current_value, str) and not text.startswith(('"', "'")):
        return text
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _validate_name(sections: Sections, name: str, origin: str) -> None:
    section_name, _, key = name.partition(".")
    if key not in sections.get(section_name, ()):
        raise UserError(f"{origin}: there is no setting {name}. Did you mean {_find_closest_name(sections, name)}?")


def _set_value(sections: Sections, name: str, value: object, origin: str) -> None:
    section_name, _, key = name.partition(".")
    section_class = get_type_hints(Settings)[section_name]
    value_type = get_type_hints(section_class, include_extras=True)[key]
    try:
        msgspec.convert(value, value_type)
    except msgspec.ValidationError as error:
        if get_origin(value_type) is Literal:
            remedy = f"Choose from {', '.join(get_args(value_type))}"
        else:
            remedy = str(error).replace("`", "")
        raise UserError(f"{origin}: {name} cannot be {value!r}. {remedy}.") from error
    sections[section_name][key] = value


def _find_closest_name(sections: Sections, name: str) -> str:
    """Return the most similar setting name, preferring the same key in another section."""
    all_names = [f"{section_name}.{key}" for section_name, section in sections.items() for key in section]
    key_suffix = "." + name.rpartition(".")[2]
    same_key_names = [candidate for candidate in all_names if candidate.endswith(key_suffix)]
    return difflib.get_close_matches(name.lower(), same_key_names or all_names, n=1, cutoff=0)[0]
