"""Store the settings that a model was trained with, and apply them when it is loaded."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.settings import Settings, load_settings


def serialize_sections(settings: Settings, section_names: Iterable[str]) -> dict[str, Any]:
    """Return the sections of `settings` in `section_names` as JSON-compatible dictionaries."""
    sections = settings.to_sections()
    return {name: sections[name] for name in section_names}


def merge_stored_settings(
    settings: Settings, stored_sections: Mapping[str, Mapping[str, Any]], directory: object
) -> Settings:
    """Return `settings` with a stored value in place of each default that no override has set explicitly.

    Args:
        settings: The caller's settings.
        stored_sections: The result of `serialize_sections` at training time.
        directory: The model's directory, for the error message.
    """
    values = msgspec.to_builtins(settings)
    defaults = msgspec.to_builtins(load_settings())
    try:
        for section_name, stored_values in stored_sections.items():
            section = values[section_name]
            for key, stored_value in stored_values.items():
                is_default = section[key] == defaults[section_name][key]
                if is_default and f"{section_name}.{key}" not in settings.overridden:
                    section[key] = stored_value
        return msgspec.convert(values, Settings)
    except (KeyError, msgspec.ValidationError) as error:
        raise UserError(
            f"{directory} has a setting that this release does not support: {error}. Upgrade wherefrom."
        ) from error
