"""Which weights of the pooled model are fitted when a layer is added."""

import pytest

from wherefrom.tweets.pooled.signals.features import FeatureSpec, Scope, SignalKey, ZoneFeatureSpec
from wherefrom.tweets.pooled.training.penalties import Penalty, PenaltyRule

RULES = {
    "first layer": PenaltyRule("new", has_base=False, has_geotags=True, refits_base=True),
    "many geotags": PenaltyRule("new", has_base=True, has_geotags=True, refits_base=True),
    "few geotags": PenaltyRule("new", has_base=True, has_geotags=True, refits_base=False),
    "pseudo-labels": PenaltyRule("new", has_base=True, has_geotags=False, refits_base=False),
}
# The names are uninformative, because only the other fields of a spec may decide its penalty.
LOG_RATIO = ZoneFeatureSpec("x", initial_weight=1, is_log_ratio=True)
DIFFERENCE = ZoneFeatureSpec("x", initial_weight=1)
COUNTRY = ZoneFeatureSpec("x", initial_weight=1, scope=Scope.COUNTRY)
PRIOR = FeatureSpec("x", initial_weight=0, scope=Scope.PRIOR, fixed_weight=0.5)
BASE_WEIGHTS = {"base/signal x": 0.7}


@pytest.mark.parametrize(
    ("rule_name", "layer", "spec", "expected"),
    [
        ("first layer", "new", DIFFERENCE, Penalty(1, l2_penalty=2, lower_bound=0)),
        ("first layer", "new", PRIOR, Penalty(0.5)),
        ("many geotags", "base", DIFFERENCE, Penalty(0.7, l2_penalty=20, lower_bound=0)),
        ("many geotags", "base", COUNTRY, Penalty(0.7)),
        ("many geotags", "new", PRIOR, Penalty(0, l2_penalty=2)),
        ("few geotags", "base", DIFFERENCE, Penalty(0.7)),
        ("few geotags", "new", DIFFERENCE, Penalty(0.3, l2_penalty=2, lower_bound=0)),
        ("few geotags", "new", PRIOR, Penalty(0)),
        ("pseudo-labels", "new", LOG_RATIO, Penalty(0.3, l2_penalty=2, lower_bound=0)),
        ("pseudo-labels", "new", DIFFERENCE, Penalty(0)),
    ],
)
def test_penalty_depends_on_spec_and_training_data(rule_name, layer, spec, expected):
    qualified_spec = spec.qualify(SignalKey(layer, "signal"))
    assert RULES[rule_name].get_penalty(qualified_spec, BASE_WEIGHTS) == expected
