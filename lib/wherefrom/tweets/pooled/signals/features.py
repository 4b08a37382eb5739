"""The types of the ranker's features, and the stored names of their weights: `layer/signal feature`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from math import inf
from typing import NamedTuple, Self

from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from wherefrom.geo.sphere import Floats
from wherefrom.geo.words import Ints


class SignalKey(NamedTuple):
    """Identifies a signal of a locator.

    Attributes:
        layer: The name of the layer.
        signal: A key of `SIGNALS`, or "prior" for the layer's user counts.
    """

    layer: str
    signal: str

    @classmethod
    def from_weight_name(cls, weight_name: str) -> Self:
        """Return the key of the signal that the weight `weight_name` belongs to."""
        prefix, _, _ = weight_name.partition(" ")
        layer, _, signal = prefix.partition("/")
        return cls(layer, signal)

    def format_weight_name(self, feature_name: str) -> str:
        """Return the stored name of the weight of this signal's feature `feature_name`."""
        return f"{self.layer}/{self.signal} {feature_name}"


class Scope(Enum):
    """What a feature discriminates, which decides the training data that may change its weight."""

    PRIOR = auto()  # where users are in general; it depends on nothing that the user wrote
    COUNTRY = auto()  # countries
    LOCAL = auto()  # regions, cells or towns


@dataclass(frozen=True)
class FeatureSpec:
    """How a feature's weight is named and regularized. `training.penalties` applies it.

    Attributes:
        name: The stored name: of the feature within its signal or, after `qualify`, of its weight.
        initial_weight: The mean of the weight's Gaussian prior.
        scope: What the feature discriminates.
        is_log_ratio: Whether it is the log of a likelihood ratio. Pseudo-labels fit only such features.
        lower_bound: The minimum of the weight.
        fixed_weight: If not None, the weight in a locator's first layer, where it is then not fitted.
        layer: The name of the layer, after `qualify`.
    """

    name: str
    initial_weight: float
    scope: Scope = Scope.LOCAL
    is_log_ratio: bool = False
    lower_bound: float = -inf
    fixed_weight: float | None = None
    layer: str | None = None

    def qualify(self, key: SignalKey) -> Self:
        """Return the spec of this feature as one of the signal `key`."""
        return replace(self, name=key.format_weight_name(self.name), layer=key.layer)


@dataclass(frozen=True)
class ZoneFeatureSpec(FeatureSpec):
    """The spec of a feature of the first step, where a negative weight on evidence would be noise."""

    lower_bound: float = 0


class Unit(Enum):
    """The partition of the towns on which a zone feature has its values."""

    CELL = auto()  # of the feature's layer
    ZONE = auto()  # of the feature's layer alone
    REGION = auto()
    COUNTRY = auto()


PartitionKey = tuple[Unit, str | None]


class ZoneFeature(NamedTuple):
    """A feature of the ranker's first step.

    Attributes:
        spec: Its name and regularization.
        compute_values: Returns an array of shape (n_users, n_units). It is lazy because many weights are 0.
        unit: What the columns of that array are.
        unit_of_town: The column of each town, of shape (n_towns,).
    """

    spec: ZoneFeatureSpec
    compute_values: Callable[[], Floats | csr_array]
    unit: Unit
    unit_of_town: Ints

    @property
    def partition_key(self) -> PartitionKey:
        """A key that is equal for qualified features with the same `unit_of_town`."""
        depends_on_layer = self.unit in (Unit.CELL, Unit.ZONE)
        return self.unit, self.spec.layer if depends_on_layer else None


class TownFeature(NamedTuple):
    """A feature of the ranker's second step.

    Attributes:
        spec: Its name and regularization.
        candidate_values: Its values for the candidates, broadcastable to shape (n_users, n_candidates).
        residual_values: Its values for the residual, broadcastable to shape (n_users,).
    """

    spec: FeatureSpec
    candidate_values: ArrayLike
    residual_values: ArrayLike = 0
