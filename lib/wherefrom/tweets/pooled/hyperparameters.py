"""The hyperparameters of the pooled model, grouped by stage. `HYPERPARAMETERS` is the instance in use.

Models do not store them, and their weights were fitted under these values: after a change, rebuild the built-in model.
Constants that define a hash or the stored format are not hyperparameters, and stay beside their code. So do numerical
guards, and the initial weights and bounds of features, which are in their specs.

A scale is the median distance between neighbouring cells. A pseudo-count is in users.
"""

from dataclasses import dataclass, field

from wherefrom.modeling.softmax_regression import AdagradOptions


@dataclass(frozen=True)
class TextParameters:
    """How much of a document is read, and in what chunks. Lengths are in characters."""

    max_text_length: int = 20_000  # of a user's posts, newest first
    max_ngram_text_length: int = 600  # of the text that gives character n-grams, which matter where words are few
    max_profile_field_length: int = 500  # of each field of a profile
    max_token_list_length: int = 5000  # of the list of a user's hosts, handles or communities
    max_language_list_length: int = 300  # of the list of the language codes of a user's posts
    max_hour_list_length: int = 2000  # of the list of the hours of a user's posts
    text_ngram_sizes: tuple[int, ...] = (1, 3, 4)  # of the character n-grams of posts and descriptions
    name_ngram_sizes: tuple[int, ...] = (1, 4)  # of the character n-grams of a user's name and handle
    max_chunk_users: int = 500  # users in a chunk
    max_predicted_chunk_users: int = 1000  # the same in a prediction, where no training set takes memory
    max_chunk_bytes: int = 2_000_000  # bytes of text in a chunk, which bounds the arrays of its characters


@dataclass(frozen=True)
class SpatialParameters:
    """The prior, the zones and the candidate set."""

    population_offset: int = 1000  # inhabitants added to each town in the population prior
    # The Dirichlet concentrations, in users, among which the most probable is selected.
    concentrations: tuple[float, ...] = tuple(10 * 3.0**exponent for exponent in range(8))
    # The shares reserved for unseen countries, regions and towns, however many users were counted.
    unseen_shares: tuple[float, float, float] = (0.005, 0.02, 0.15)
    cell_pseudo_count: float = 0.5  # added to the users of each cell
    top_towns_per_area: int = 3  # towns that a named region or country proposes as candidates
    top_towns_per_zone: int = 16  # towns of a zone that can become candidates without a proposal
    nearby_region_count: int = 8  # regions that count as near a region, itself included
    nearby_decay_km: float = 300  # the distance at which the weight of a nearby region is 1/e
    searched_zone_count: int = 24  # a user's most probable zones, whose top towns compete to be candidates
    top_candidate_count: int = 28  # candidates from those zones
    proposed_candidate_count: int = 12  # candidates that the signals propose
    proposal_prior_offset: float = 1e-4  # added to a zone's prior probability when proposals are ranked
    min_residual_share: float = 1e-4  # of a zone's probability, left to its towns that are not candidates


@dataclass(frozen=True)
class GraphParameters:
    """Label propagation on the mention graph."""

    own_handle_weight: float = 2.0  # of a link to one's own handle: being mentioned is closer than a shared mention
    crowding_exponent: float = 1.25  # a handle of n users links them with weight 1 / (n - 1) to this power
    saturation_weight: float = 3  # the total link weight past which a user's links are mostly redundant
    # Three factors are rounded to a geometric scale. Otherwise one new mention would change the neighbours of thousands
    # of users slightly, and a run with `previous` would have to score them all again.
    crowding_steps_per_doubling: int = 2  # of the number of a handle's other users
    saturation_steps_per_doubling: int = 4  # of the factor by which a user's links are weakened
    relay_steps_per_doubling: int = 4  # of the total weight that divides the locations that a user passes on
    max_locations: int = 24  # locations retained per handle and per user
    max_relayed_locations: int = 8  # locations that a user passes on in the second hop


@dataclass(frozen=True)
class RidgeParameters:
    """The ridge regressions from terms to cells."""

    max_terms: int = 60_000  # the size of a vocabulary
    min_term_users: int = 2  # the user frequency that a term needs
    l2_penalty: float = 3.0  # the strength of the regularization
    iteration_count: int = 6  # iterations of conjugate gradients
    clustering_offset: float = 0.1  # added to a term's spatial clustering, whose root multiplies its IDF
    clustering_threshold: float = 0.5  # the chi-square ratio below which a term's clustering is 0
    clustering_pseudo_count: float = 3  # added to a term's user frequency, which divides its clustering
    rows_per_block: int = 1000  # rows of a sparse matrix whose product fits in the CPU cache
    max_solver_entries: int = 6_500_000  # users x columns that are solved together
    min_solver_columns: int = 16  # columns that are solved together, however many the users are


@dataclass(frozen=True)
class TermLocationParameters:
    """The tables from terms to towns."""

    max_terms: int = 500_000  # the size of a vocabulary
    max_towns_per_term: int = 4  # towns retained per term
    min_weight: float = 0.02  # a smaller weight of a term for a town is dropped
    locality_offset: float = 0.3  # added to the mean number of a term's other users in a user's cell
    pseudo_count: float = 0.5  # added to a term's user frequency, which divides its weights


@dataclass(frozen=True)
class CountryParameters:
    """The classifiers from terms to countries."""

    max_terms: int = 100_000  # the size of a vocabulary
    min_term_users: int = 10  # the user frequency that a term needs
    min_class_size: int = 30  # countries with fewer texts are merged into one class
    solver: AdagradOptions = field(
        default=AdagradOptions(epoch_count=2, batch_size=1000, min_steps_per_epoch=100, learning_rate=1.5, damping=0.3)
    )


@dataclass(frozen=True)
class ToponymParameters:
    """The disambiguation of place names."""

    population_offset: int = 1000  # inhabitants added to each candidate
    min_country_population: int = 4_000_000  # Andorra is as well known as a country of millions
    max_qualifier_distance: int = 5  # words between a name and the name of its region or country
    max_input_entries: int = 800_000  # toponym candidates that are read for training
    max_fitted_candidates: int = 100_000  # toponym candidates that the logistic regression is fitted on
    min_probability: float = 0.003  # a less probable candidate is dropped from the scores
    common_word_posts: int = 300  # a name in more posts than this, beyond what its population explains, is a word
    inhabitants_per_post: int = 1000  # the population that explains one post with the name
    max_imputed_user_frequency: int = 3  # users imputed to an uncounted candidate of a counted name
    min_well_known_population: int = 20_000  # the name of such a place is removed from a user's wording
    min_name_length: int = 4  # letters that such a name needs, in a script with spaces
    min_lower_case_name_length: int = 6  # the same, if it is written in lower case
    town_radius_scales: float = 1 / 4  # a user this close to a town is a resident
    typed_coordinate_probability: float = 0.6  # that a user is in the town whose coordinates are in their profile


@dataclass(frozen=True)
class FeatureParameters:
    """The transforms from the scores of signals to features."""

    compared_town_count: int = 8  # a signal's highest-weighted towns, which are compared with the candidates
    near_width_scales: float = 1 / 20  # of the narrow kernel between towns; `Grid.kernels` are between cells
    around_width_scales: float = 1 / 5  # of the wide kernel between towns
    weight_gain: float = 5  # in log(1 + gain * weight): weights above 1 / gain count logarithmically
    area_gain: float = 20  # the same for the probability of a named region or country
    lift_ratio_offset: float = 0.3  # added to a cell's ratio, because the lift of a ridge regression can be negative
    sharp_country_offset: float = 0.01  # added to a country's ratio in the "sharp" feature
    soft_country_offset: float = 0.5  # the same in the "soft" feature
    max_name_probability: float = 0.95  # caps the probability of a named place, which keeps its odds finite
    mention_odds_factor: float = 2  # a mentioned place's odds given its country, over its odds
    town_pseudo_count: float = 0.3  # added to the users of a town in its share of its cell


@dataclass(frozen=True)
class RankerParameters:
    """The fit of the two conditional logits."""

    fitted_zone_count: int = 40  # a user's most probable wrong zones, which are separate alternatives in the fit
    round_count: int = 4  # rounds in which those zones are selected again
    # The initial shares of the mixture: at home, in a nearby region, in the same country, anywhere.
    initial_mixture: tuple[float, float, float, float] = (0.85, 0.06, 0.05, 0.04)
    mixture_iteration_count: int = 30  # EM iterations for those shares
    target_width_scales: float = 1 / 20  # a town this far from the true point has 1/e of the soft label's weight
    residual_target_widths: float = 5  # a true point this far from every candidate is labeled as the residual
    border_target_widths: float = 2  # added to the distance of a candidate outside the true region


@dataclass(frozen=True)
class StatedHomeParameters:
    """When a statement is a clear home, and the probability that such a home keeps against all other evidence."""

    min_probability: float = 0.4  # of the area, from the statement alone
    min_share_of_namesakes: float = 0.6  # of the summed probabilities of all areas that the statement may mean
    min_label_probability: float = 0.5  # of a stated home that labels its user
    # The floor of a stated area is `intercept + slope * its probability from the statement alone`.
    country_floor: tuple[float, float] = (0.55, 0.25)
    region_floor: tuple[float, float] = (0.55, 0.03)


@dataclass(frozen=True)
class EstimateParameters:
    """The selection of the predicted town, and its calibration."""

    loss_offset_scales: float = 1 / 10  # the loss is flat below this distance, and logarithmic above
    linear_loss_scales: float = 1.5  # the loss is linear above this distance
    miss_cost: float = 4  # the loss added for an error of over 161 km
    min_city_probability: float = 0.5  # `miss_cost` does not apply to a user with a city this probable
    same_city_scales: float = 1 / 8  # of two towns this close, the larger is preferred: Chicago, not a suburb
    population_bonus: float = 0.12  # the loss subtracted per unit of log population among such towns
    min_region_probability: float = 0.35  # from this probability on, the town is in the most probable region
    min_named_town_probability: float = 0.2  # above it, a nearby town that the profile names is selected
    blur_scales: float = 1 / 20  # the distance of a user from the point of their town
    step_steepness: float = 4  # of the soft step at a radius, per radius
    bins_per_doubling: int = 8  # of the histogram of distances
    min_zone_probability: float = 2e-6  # zones below it are not in the histogram; together they hold under 0.01
    radius_coverage: float = 0.8  # the share of users who should be within `radius_km`
    max_calibrated_input: float = 0.999  # probabilities are clipped to this, and to 1 minus this, before calibration
    max_region_confidence: float = 0.96  # in real corpora, even the clearest statements are correct less often
    min_calibration_slope: float = 0.05  # the lower bound of both slopes of a calibration curve


@dataclass(frozen=True)
class ExplanationParameters:
    """What an explanation cites."""

    min_lift: float = 0.05  # the log odds that a signal must add to the predicted town
    max_words: int = 3  # words per signal
    min_name_probability: float = 0.02  # of a place name
    max_location_length: int = 60  # characters of the profile location


@dataclass(frozen=True)
class TrainingParameters:
    """The fit of a layer."""

    fold_count: int = 5  # of geotagged users; also the fewest that `train` accepts
    max_input_entries: int = 10_000_000  # non-zero inputs that a signal is fitted on, which bounds a worker to 1.5 GB
    subsampling_factor: float = 0.9  # multiplies the share of users that are read, until the inputs fit that limit
    min_view_examples: int = 30  # held-out users that a view needs for weights of its own
    min_refit_examples: int = 100  # held-out geotagged users needed to refit the weights of earlier layers
    new_l2_penalty: float = 2.0  # on the weights of the new layer
    earlier_l2_penalty: float = 20.0  # on the change in the weights of earlier layers
    initial_weight_factor: float = 0.3  # multiplies initial weights where earlier layers already explain much
    quota_rank: int = 5  # a point keeps at most this many times the users of the point of this rank
    quota_users_per_point: int = 10  # and at most this many users for each distinct point of the input
    max_ablation_users: int = 3000  # users on whom the gain of each group of signals is measured


@dataclass(frozen=True)
class SampleWeightParameters:
    """The discount of users who post from a template."""

    max_text_length: int = 300  # characters of a user's posts that are compared
    shingle_size: int = 3  # words in a shingle
    tolerated_user_frequency: int = 3  # users who share a shingle by coincidence
    tolerated_user_share: float = 1 / 2000  # the same as a share of all users, if that is more
    min_example_weight: float = 0.5  # a user with a lower weight is treated as a bot, and is no held-out example


@dataclass(frozen=True)
class TopicParameters:
    """The detection and removal of the terms that a corpus was collected by. A share is of the sampled users."""

    min_users: int = 20  # with posts, for any detection
    max_users: int = 4000  # users that are sampled
    max_text_length: int = 400  # characters of a user's newest posts that are read: about two posts
    max_terms: int = 1000  # terms that can be given
    min_word_length: int = 4  # letters of a term that is no hashtag or place name
    min_span_words: int = 3  # a term also matches when it is split into this many words
    min_lift: float = 10  # the ratio of a term's share to its share of posts in general
    min_term_share: float = 0.03  # of a frequent word, and what a term must add to the coverage
    min_term_users: int = 10  # the same as a number, if that is more; the run record names no rarer term
    min_common_term_share: float = 0.8  # of a term that is no hashtag or proper name
    near_best_ratio: float = 0.95  # of the terms that cover this much of what the best does, the longest is selected
    min_coverage: float = 0.25  # the share who wrote any of the terms, in a corpus collected by keyword
    min_line_coverage: float = 0.18  # the mean share of a user's lines that have one, in such a corpus
    min_top_term_share: float = 0.1  # of its most frequent term
    min_dominant_term_share: float = 0.6  # of a term that needs no line coverage
    min_shared_line_share: float = 0.005  # of a line that is removed as a retweet or a template
    min_famous_population: int = 300_000  # of a place whose name is in lower case, or is only a part of a term


@dataclass(frozen=True)
class CrowdParameters:
    """The detection of bots that claim one place."""

    min_size: int = 20  # users in a crowd
    zipf_rank: int = 5  # a real location has at most this many times the users of the location of this rank,
    max_spelling_ratio: float = 10  # or this many times the users of its area's other spellings
    min_template_locality: float = 0.9  # the share of a template's users who state one area, if they are bots
    min_surge: float = 10  # the ratio of a region's users to its prior from which they need corroboration
    min_corroboration_ratio: float = 0.5  # real residents name their region this often, relative to other users
    significance: float = 0.01  # of the test that they name it less often


@dataclass(frozen=True)
class MentionStrengthParameters:
    """The estimate of the weight of mentions in an input where few users state a home."""

    min_lines: int = 4  # of a timeline that is split
    min_users: int = 100  # whose halves both mention a place in one country
    max_users: int = 600  # timelines that are read
    max_text_length: int = 5000  # characters of each
    min_mention_probability: float = 0.1  # of a half's mentions in that country
    factors: tuple[float, ...] = (1.5, 2, 2.5, 3, 4)  # of the weights, among which the most probable is selected
    reference_factor: float = 1.5  # the factor that this selects on timelines of X, for which the weights were fitted


@dataclass(frozen=True)
class SelfCheckParameters:
    """The check on the homes that the input's users state."""

    min_users: int = 60  # who state a home
    max_users: int = 2000  # whose home is hidden: half fit the correction, and half measure
    min_level_users: int = 30  # with a label, for a level to be measured
    exponents: tuple[float, ...] = (1.0, 0.8, 0.6, 0.45, 0.3)  # among which the correction's is selected
    pseudo_count: float = 3  # added to a country's stated and expected users
    iteration_count: int = 8  # of iterative scaling
    min_gain_per_user: float = 0.1  # the log likelihood that a correction must gain
    tolerated_country_gap: float = 0.04  # between mean confidence and accuracy
    tolerated_local_gap: float = 0.07  # the same below the country, where more stated homes are false or out of date
    slope_range: tuple[float, float] = (0.2, 1.2)  # of a recalibration


@dataclass(frozen=True)
class AdaptationParameters:
    """Learning from the input of a prediction."""

    min_geotagged_users: int = 50  # for a layer trained on the input's geotags
    min_prior_users: int = 30  # for an estimate of the input's prior
    min_stated_share: float = 0.1  # of the users; if so many state a home, only they give the prior and the labels
    min_labeled_users: int = 10  # for a layer fitted on pseudo-labels
    min_labels_per_region: int = 2  # other labeled users in a labeled user's region, on average, without an input prior
    max_prior_users: int = 5000  # users that the prior is estimated from
    min_posterior_shift: float = (
        0.15  # the total variation from the prior to the mean posterior that starts an estimate
    )
    min_prior_shift: float = 0.02  # the total variation from the prior to the estimate below which it is discarded
    min_users_per_region: int = 25  # other pseudo-labeled users in a user's region, on average, in a dense input
    min_name_probability: float = 0.04  # from this probability on, a word counts as the name of its place
    min_confidence: float = 0.3  # in the city or the region, for a pseudo-label
    min_region_lift: float = 2  # the ratio of a region's posterior to its prior, for a pseudo-label of a region
    min_masked_probability: float = 0.01  # from this probability on, a name is masked in a pseudo-labeled user's text
    fold_count: int = 4  # of pseudo-labeled users
    weight_factor: float = 0.8  # multiplies the zone weights that were fitted on pseudo-labels


@dataclass(frozen=True)
class InputPriorParameters:
    """The estimate of the input's prior."""

    iteration_count: int = 15  # EM iterations
    pseudo_count: float = 20  # users who are spread as the base prior
    max_users_per_naming_user: float = 5  # an area's estimated users, per user with good evidence for it
    max_unnamed_growth: float = 1.5  # the factor by which an area can grow without such users
    min_country_probability: float = 0.5  # above it, a user has good evidence for a country
    tolerated_ratio: float = 2.5  # ratios to the base prior that are well within this factor are shrunk towards 1
    smoothing_per_unlabeled_user: float = 0.1  # the pseudo-count that each user without a city adds in a region
    tile_degrees: float = 0.5  # the side of the map tiles into which a region is divided


@dataclass(frozen=True)
class Hyperparameters:
    """All hyperparameters of the pooled model. Each attribute is a stage, documented by its class."""

    text: TextParameters = field(default_factory=TextParameters)
    spatial: SpatialParameters = field(default_factory=SpatialParameters)
    graph: GraphParameters = field(default_factory=GraphParameters)
    ridge: RidgeParameters = field(default_factory=RidgeParameters)
    term_locations: TermLocationParameters = field(default_factory=TermLocationParameters)
    countries: CountryParameters = field(default_factory=CountryParameters)
    toponyms: ToponymParameters = field(default_factory=ToponymParameters)
    features: FeatureParameters = field(default_factory=FeatureParameters)
    ranker: RankerParameters = field(default_factory=RankerParameters)
    stated_homes: StatedHomeParameters = field(default_factory=StatedHomeParameters)
    estimates: EstimateParameters = field(default_factory=EstimateParameters)
    explanations: ExplanationParameters = field(default_factory=ExplanationParameters)
    training: TrainingParameters = field(default_factory=TrainingParameters)
    sample_weights: SampleWeightParameters = field(default_factory=SampleWeightParameters)
    topics: TopicParameters = field(default_factory=TopicParameters)
    crowds: CrowdParameters = field(default_factory=CrowdParameters)
    mention_strength: MentionStrengthParameters = field(default_factory=MentionStrengthParameters)
    self_check: SelfCheckParameters = field(default_factory=SelfCheckParameters)
    adaptation: AdaptationParameters = field(default_factory=AdaptationParameters)
    input_prior: InputPriorParameters = field(default_factory=InputPriorParameters)


HYPERPARAMETERS = Hyperparameters()
