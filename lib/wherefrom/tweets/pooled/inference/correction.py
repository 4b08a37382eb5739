"""The correction, fitted to one input, of the predictions for its users who state no home."""

from dataclasses import dataclass

import numpy as np

from wherefrom.geo.places import COUNTRY
from wherefrom.geo.sphere import Floats
from wherefrom.modeling.column_major import take_columns
from wherefrom.modeling.conditional_logit import Mask
from wherefrom.tweets.pooled.spatial.zones import Zones


@dataclass(frozen=True)
class CountryCorrection:
    """Cancels the bias that a corpus's topic gives the evidence of all its users.

        P'(country) ∝ prior(country) · (P(country) / prior(country)) ^ exponent · exp(intercept[country])

    Attributes:
        exponent: From 0 to 1, how far the evidence is trusted.
        intercepts: The intercepts, of shape (n_countries,).
    """

    exponent: float
    intercepts: Floats

    def correct_countries(self, country_probabilities: Floats, country_prior: Floats) -> Floats:
        """Return P'(country) from P(country). Both have shape (n_users, n_countries); the prior has (n_countries,)."""
        ratios = country_probabilities / country_prior
        odds = country_prior * np.exp(self.intercepts) * ratios**self.exponent
        return odds / odds.sum(axis=1, keepdims=True)

    def apply(self, zones: Zones, zone_probabilities: Floats, is_corrected: Mask) -> None:
        """Scale the zones of each country in place.

        Args:
            zones: The zones.
            zone_probabilities: The probabilities, of shape (n_users, n_zones).
            is_corrected: Whether to scale each user's, of shape (n_users,).
        """
        country_probabilities = zone_probabilities @ zones.zone_area_matrices[COUNTRY] + 1e-30
        corrected = self.correct_countries(country_probabilities.astype(float), compute_country_prior(zones))
        factors = (corrected / country_probabilities).astype(np.float32)
        factors[~is_corrected] = 1
        zone_probabilities *= take_columns(factors, zones.country)


def compute_country_prior(zones: Zones) -> Floats:
    """Return the positive prior of each country under `zones`, with shape (n_countries,)."""
    return zones.prior @ zones.zone_area_matrices[COUNTRY] + 1e-12
