"""Validate the confidence threshold below which a prediction is withheld."""

from wherefrom.runtime.errors import UserError


def validate_min_confidence(min_confidence: float | None, **dependent_parameters: object) -> None:
    """Raise `UserError` if the threshold is out of range, or is missing where another parameter requires it.

    Args:
        min_confidence: A number from 0 to 1, or None for no threshold.
        **dependent_parameters: The values of the parameters that have no effect without a threshold.
    """
    remedy = "Give a number from 0 to 1, such as 0.8."
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise UserError(f"`min_confidence` cannot be {min_confidence}. {remedy}")
    for name, value in dependent_parameters.items():
        if value and min_confidence is None:
            raise UserError(f"`{name}` needs `min_confidence`. {remedy}")
