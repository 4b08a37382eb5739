"""The steps of learning from a sample of an input, in their order. Only the mention graph needs Spark."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.runtime.settings import Settings
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.inference.locator import Locator
from wherefrom.tweets.pooled.signals import list_disabled_groups
from wherefrom.tweets.pooled.statements.homes import hide_stated_homes
from wherefrom.tweets.pooled.topics.detection import fit_topic
from wherefrom.tweets.pooled.topics.redaction import Topic
from wherefrom.tweets.pooled.training import adaptation, self_check
from wherefrom.tweets.pooled.training.crowds import find_crowd_members
from wherefrom.tweets.pooled.training.layers import TaskRunner
from wherefrom.tweets.pooled.training.mention_strength import fit_mention_strength
from wherefrom.tweets.pooled.training.stated_labels import StatedLabels

_PARAMETERS = HYPERPARAMETERS.adaptation


class InputGraph(Protocol):
    """The mention graph of all users of an input."""

    def add_positions(self, labeled_users: pa.Table) -> None:
        """Make the `lat` and `lon` of `labeled_users` their positions in the graph."""

    def append_neighbours(self, users: pa.Table) -> pa.Table:
        """Return `users` with the locations of their neighbours, unless the graph is switched off."""


@dataclass(frozen=True)
class InputSample:
    """The sampled users of an input that have no geotag, without crowds of bots and without the topic.

    Attributes:
        users: The prepared documents, in an order independent of their content.
        labels: The homes that they state.
        topic: The input's topic.
        crowd_user_count: The number of sampled users that were removed as bots.
    """

    users: pa.Table
    labels: StatedLabels
    topic: Topic
    crowd_user_count: int


class LearningResult(NamedTuple):
    """The result of `learn_from_sample`.

    Attributes:
        locator: The adapted locator.
        has_input_prior: Whether its prior was fitted to the input.
        pseudo_label_count: The number of pseudo-labeled users in its input layer, or None if it has no such layer.
        self_check: The value of `self_check` in the run record.
    """

    locator: Locator
    has_input_prior: bool
    pseudo_label_count: int | None
    self_check: dict[str, Any]


def clean_sample(base: Locator, users: pa.Table, topic: Topic | None, settings: Settings) -> InputSample:
    """Return the part of a sample that can be learned from.

    Args:
        base: The locator that reads the stated homes.
        users: A sample of all the input's prepared documents.
        topic: The terms that the input was collected by, or None to detect them.
        settings: The settings of `tweet_signals`.
    """
    labels = StatedLabels.read(base, users, list_disabled_groups(settings.tweet_signals))
    is_bot = find_crowd_members(users, labels)
    topic = fit_topic(users.filter(~is_bot), topic)
    is_retained = ~is_bot & np.asarray(users["lat"].is_null())
    retained_users = topic.redact(users.filter(is_retained).combine_chunks())
    return InputSample(retained_users, labels.select(is_retained), topic, int(np.count_nonzero(is_bot)))


def learn_from_sample(
    base: Locator,
    sample: InputSample,
    geotagged_users: pa.Table | None,
    graph: InputGraph,
    settings: Settings,
    run_tasks: TaskRunner,
) -> LearningResult:
    """Return `base` with the input's prior, a layer of pseudo-labels and the self-check's corrections, if of use.

    Args:
        base: The locator to adapt.
        sample: The result of `clean_sample`.
        geotagged_users: Users of the input who were too few for a layer of their own, or None.
        graph: The input's mention graph.
        settings: The settings of the run.
        run_tasks: Runs predictions and fits.
    """
    locator, labeled_users = _estimate_prior_and_labels(base, sample, settings, run_tasks)
    has_input_prior = locator.input_prior is not None
    pseudo_label_count: int | None = len(labeled_users)
    if geotagged_users is not None:
        labeled_users = pa.concat_tables([geotagged_users, labeled_users])
    min_labeled_users = _PARAMETERS.min_labeled_users
    if not has_input_prior:
        # On users like its training users, a model gains nothing from fewer labels than it has had.
        min_labeled_users = max(min_labeled_users, locator.trained_user_count)
    if len(labeled_users) >= min_labeled_users and (has_input_prior or adaptation.has_shared_regions(labeled_users)):
        graph.add_positions(labeled_users)
        linked_users = graph.append_neighbours(labeled_users).combine_chunks()
        locator = adaptation.fit_input_layer(locator, linked_users, settings, run_tasks)
    else:
        pseudo_label_count = None
    locator, check_metrics = _check_locator(locator, sample, graph, settings, run_tasks)
    return LearningResult(locator, has_input_prior, pseudo_label_count, check_metrics)


def _estimate_prior_and_labels(
    base: Locator, sample: InputSample, settings: Settings, run_tasks: TaskRunner
) -> tuple[Locator, pa.Table]:
    """Return the locator with the input's prior, and the users that it pseudo-labels, if labels would be of use."""
    users = sample.users
    has_stated_home = sample.labels.countries >= 0
    # A place that is talked about is a guess at a home. It is used only where few users state one, and no topic is.
    if sample.topic.terms or np.count_nonzero(has_stated_home) >= _PARAMETERS.min_stated_share * len(users):
        users = users.filter(has_stated_home).combine_chunks()
    elif settings.tweet_signals.places:
        base = fit_mention_strength(base, users)
    no_users = users[:0]
    if len(users) < _PARAMETERS.min_prior_users:
        return base, no_users
    disabled_groups = list_disabled_groups(settings.tweet_signals)
    locator, is_dense = adaptation.inspect_input(base, users, disabled_groups, run_tasks)
    is_covered_by_training = locator.input_prior is None and len(users) <= locator.trained_user_count
    if not is_dense or is_covered_by_training:
        return locator, no_users
    return locator, adaptation.select_pseudo_labeled_users(locator, users, disabled_groups, run_tasks)


def _check_locator(
    locator: Locator, sample: InputSample, graph: InputGraph, settings: Settings, run_tasks: TaskRunner
) -> self_check.SelfCheck:
    # Who writes "I live in" in a post is often an outsider. They are checked only where a topic calls for caution.
    is_in_profile = np.asarray(pc.not_equal(sample.users["home_source"].fill_null(""), "text"))
    eligible_rows = np.flatnonzero(is_in_profile | bool(sample.topic.terms))
    eligible_labels = sample.labels.select(eligible_rows)
    rows = eligible_rows[self_check.select_checked_rows(eligible_labels)]
    if not len(rows):
        return self_check.SelfCheck(locator, self_check.describe_impossible_check(eligible_labels))
    users = hide_stated_homes(sample.users.take(rows))
    if locator.uses_graph:
        users = graph.append_neighbours(users)
    disabled_groups = list_disabled_groups(settings.tweet_signals)
    return self_check.run_self_check(locator, users, sample.labels.select(rows), disabled_groups, run_tasks)
