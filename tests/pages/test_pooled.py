"""The pooled page model on Arrow tables: signals, training, adaptation and scoring."""

import tracemalloc
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from page_rows import BUILTIN_SCORER, DEFAULT_MASK, build_pages, predict_countries
from samples import DEFAULTS

from wherefrom.geo.countries import COUNTRY_CODES
from wherefrom.pages.features.clues.punctuation import extract_punctuation_clues
from wherefrom.pages.output_columns import build_prediction_arrays
from wherefrom.pages.pooled.batch import URL, PageBatch
from wherefrom.pages.pooled.prior import get_country_shares
from wherefrom.pages.pooled.scoring import PageScorer
from wherefrom.pages.pooled.signals import RETIRED_SIGNAL_NAMES, SIGNAL_INDEX, SIGNALS
from wherefrom.pages.pooled.sparse_evidence import SparseEvidence
from wherefrom.pages.pooled.training import TrainingSet
from wherefrom.pages.pooled.transforms import hide_tld, merge_pages
from wherefrom.pages.pooled.weights import BUILTIN_PATH, PageEvidence, PageWeights, get_enabled_mask
from wherefrom.runtime.batching import align_batches_to_key
from wherefrom.runtime.settings import load_settings

FILLER = "<p>" + "It was a long day, and there was little to tell of it. " * 30 + "</p>"
# By signal or kind of clue: a page, and the country that the signal must rank first.
TOP_COUNTRY_CASES = {
    "tld": ({"url": "http://a.at/"}, "AT"),
    "vanity_tld": ({"url": "http://a.tv/"}, "TV"),
    "population": ({}, "CN"),
    "speakers": ({"html": "Tänään on kaunis päivä, ja me menemme yhdessä kauppaan ostamaan leipää."}, "FI"),
    "web_share": ({}, "US"),
    "rare_idiom": ({"html": "The Taoiseach said"}, "IE"),
    "variety": ({"html": "我们的协会每周二在旧市政厅聚会。我们欢迎喜欢徒步和一起做饭的新会员。"}, "CN"),
    "american": ({}, "US"),
    "language": ({"html": "Tänään on kaunis päivä, ja me menemme yhdessä kauppaan ostamaan leipää."}, "FI"),
    "other_language": (
        {"html": f"{FILLER}Tänään on kaunis päivä, ja me menemme yhdessä kauppaan ostamaan leipää."},
        "FI",
    ),
    "regional_tld": ({"url": "http://a.africa/"}, "BW"),
    "own_name_lift": ({"url": "http://usakenya.com/"}, "KE"),
    "contact_lift": ({"html": 'Call +1 212 736 5000<script>{"telephone": "+43 1 5321234"}</script>'}, "AT"),
    "link_lift": ({"html": "<a href=https://b.co.ke/x>x</a><a href=https://b.de/x>x</a>"}, "KE"),
    "zone_lift": ({"html": r'<script>{"timezone":"Pacific\/Auckland"}</script>'}, "NZ"),
    "host_initials": ({"url": "http://carpets-uk.com/"}, "GB"),
    "style_lean": ({"text": "Dr. Lee sold tea, milk, and bread — all of it — and said “no more.”"}, "US"),
    "named_lift": ({"html": f"{FILLER}From the United States to Malawi"}, "MW"),
    "neighbours": ({"clues": {"neighbour:US": 1, "neighbour:KE": 1}}, "KE"),
    "mention": ({"html": "Write to ann@shop.co.nz"}, "NZ"),
    "town": ({"html": "A house in Ludlow, and one near Clitheroe"}, "GB"),
    "local_phone": ({"html": "Call (02) 9374 4000"}, "AU"),
    "shop_currency": ({"html": '<script>{"priceCurrency":"SEK"}</script>'}, "SE"),
    "non_us_spelling": ({"html": "Im Jänner treffen wir uns wieder im alten Rathaus."}, "AT"),
    "non_us_dialect": ({"html": f"{FILLER}It was a toque"}, "CA"),
    "us_dialect": ({"html": f"{FILLER}Ask an attorney"}, "US"),
    "declared_language": ({"html": "<html lang=is>"}, "IS"),
    "locale": ({"html": "<meta property=og:locale content=es_CL>"}, "CL"),
    "default_locale": ({"html": "<html lang=en-US>"}, "US"),
    "geoip": ({"geoip": "NA"}, "NA"),
    "whois_ip": ({"whois_ip": "NA"}, "NA"),
    "whois_domain": ({"whois_domain": "NA"}, "NA"),
    "host_country": ({"url": "http://dailyzambia.com/"}, "ZM"),
    "host_place": ({"url": "http://aberdeenlive.com/"}, "GB"),
    "url_code": ({"url": "http://a.com/nl/x"}, "NL"),
    "link": ({"html": "<a href=https://b.co.ke/x>x</a>"}, "KE"),
    "offset": ({"html": "<time datetime=2020-01-01T10:00:00+05:45>"}, "NP"),
    "country": ({"html": "Some Ugandan news"}, "UG"),
    "metropolis": ({"html": "Из Новосибирска пишут"}, "RU"),
    "place": ({"html": "News from Innsbruck"}, "AT"),
    "menu": ({"html": f"<li>Home<li>Ghana<li>World{FILLER}"}, "GH"),
    "footer": ({"html": f"{FILLER}Made in Uruguay today"}, "UY"),
    "site_name": ({"html": "<meta property=og:site_name content='Fiji Times'>x"}, "FJ"),
    "summary": ({"html": "<title>News of Malawi</title>"}, "MW"),
    "phone": ({"html": "Call +43 1 5321234"}, "AT"),
    "postcode": ({"html": "Write to M5V 2T6"}, "CA"),
    "address": ({"html": '<script>{"addressCountry": "Peru"}</script>'}, "PE"),
    "currency": ({"html": "It costs ₦500"}, "NG"),
    "spelling": ({"html": "Im Jänner treffen wir uns wieder im alten Rathaus."}, "AT"),
    "idiom": ({"html": "The Taoiseach said"}, "IE"),
    "foreign_prior": ({"url": "http://a.edu/", "text": "Tänään on kaunis päivä, ja me menemme kauppaan."}, "FI"),
    "national_suffix": ({"url": "http://a.com.co/"}, "CO"),
    "well_known_site": ({"url": "http://bbc.com/"}, "GB"),
    "listed_site": ({"url": "http://monash.edu/"}, "AU"),
    "news_site": ({"url": "http://irishtimes.com/"}, "IE"),
    "name_ngrams": ({"url": "http://kirjanpitopalvelut.com/"}, "FI"),
    "name_place": ({"url": "http://dailyzambia.com/"}, "ZM"),
    "own_place": ({"text": "We are based in Galway."}, "IE"),
    "own_contact": ({"text": "Call us on +43 1 5321234"}, "AT"),
    "legal_id": ({"text": "ABN 51 824 753 556"}, "AU"),
    "company": ({"text": "Acme Pte Ltd"}, "SG"),
    "constant": ({"clues": [("passage:KE", 1), ("passage:KE", 1), ("passage:IE", 5)]}, "KE"),
    "topic": ({"text": "From the United States to Malawi"}, "MW"),
    "repeated_topic": ({"text": "Nairobi, Mombasa and Kenya.\nGalway.\nIreland."}, "IE"),
    "topic_place": ({"html": "News from Innsbruck"}, "AT"),
    "topic_town": ({"html": "A house in Ludlow, and one near Clitheroe"}, "GB"),
    "body_contact": ({"html": "Call +43 1 5321234"}, "AT"),
    "body_phone": ({"html": "Call +43 1 5321234"}, "AT"),
    "body_local_phone": ({"html": "Call (02) 9374 4000"}, "AU"),
    "body_postcode": ({"html": "Write to M5V 2T6"}, "CA"),
    "local_contact": ({"html": "Write to M5V 2T6"}, "CA"),
    "frame": ({"html": "<title>News of Malawi</title>"}, "MW"),
}


# Signals that support or penalize many countries: a page's HTML, a higher-ranked country, and a lower-ranked one.
RANKING_CASES = {
    "cheap_tld": ("Hello", "US", "PW"),
    "shared_tld": ("Hello", "DE", "US"),
    "dollar_share": ("It costs $5", "AU", "GB"),
    "non_us_date_share": ("On 3 March, and on 25/12/2019", "GB", "US"),
    "non_us_spelling_against_us": (f"{FILLER}What colour?", "DE", "US"),
    "non_us_dialect_against_us": (f"{FILLER}Ask mum", "DE", "US"),
}
SENTENCES = {
    "DE": "Unser Verein trifft sich jeden Dienstag im alten Rathaus. Wir freuen uns über neue Mitglieder.",
    "CZ": "Náš spolek se schází každé úterý ve staré radnici. Rádi přivítáme nové členy.",
    "FI": "Yhdistyksemme kokoontuu joka tiistai vanhalla kaupungintalolla.",
    "RU": "Наш клуб собирается каждый вторник в старой ратуше. Мы рады новым участникам.",
    "IT": "La nostra associazione si riunisce ogni martedì nel vecchio municipio.",
    "BR": "A nossa associação se reúne toda terça-feira na antiga sede, e todos são bem-vindos.",
    "VN": "Câu lạc bộ của chúng tôi họp vào mỗi thứ Ba tại tòa thị chính cũ.",
    "CN": "我们的协会每周二在旧市政厅聚会。我们欢迎喜欢徒步和一起做饭的新会员。",
    "TW": "我們的協會每週二在舊市政廳聚會。我們歡迎喜歡健行與一起做飯的新會員，這是為了大家。",
    "ET": "ማኅበራችን በየሳምንቱ ማክሰኞ በአሮጌው ማዘጋጃ ቤት ይሰበሰባል።",
}


def build_training_set(rows, labels, label_source=None):
    label_sources = pa.array([label_source] * len(rows), pa.string())
    return TrainingSet.from_rows(rows.append_column("label", [labels]).append_column("label_source", label_sources))


def build_corpus(national_count, generic_count, marker):
    """Return Kenyan pages with `marker` and generic pages without it, followed by a generic page of each kind."""
    marked = {"html": FILLER} | marker
    unmarked = {"html": f"{FILLER} plain"}
    specs = [marked | {"url": f"http://k{index}.co.ke/"} for index in range(national_count)]
    specs += [unmarked | {"url": f"http://g{index}.com/"} for index in range(generic_count)]
    return build_pages(*specs, marked | {"url": "http://g998.com/"}, unmarked | {"url": "http://g999.com/"})


@pytest.mark.parametrize("signal", [signal for signal in SIGNALS if signal.compute], ids=lambda signal: signal.name)
def test_signal_supports_expected_country(signal):
    if signal.name in RANKING_CASES:
        html, higher_country, lower_country = RANKING_CASES[signal.name]
        url = "a.edu" if signal.name == "shared_tld" else "a.pw"
        (evidence,) = signal.compute(PageBatch(build_pages({"html": html, "url": url})))
        assert evidence[COUNTRY_CODES.index(higher_country)] > evidence[COUNTRY_CODES.index(lower_country)]
        return
    clue_kind = signal.name.rpartition("_")[0]
    spec, expected_country = TOP_COUNTRY_CASES.get(signal.name) or TOP_COUNTRY_CASES[clue_kind]
    (evidence,) = signal.compute(PageBatch(build_pages(spec)))
    assert COUNTRY_CODES[evidence.argmax()] == expected_country
    assert evidence.max() > evidence.min()


@pytest.mark.parametrize("place_name", ["", "New York", "London", "USA", "Kenya", "Sydney, Australia"])
@pytest.mark.parametrize("column", ["text", "html"])
def test_language_outweighs_single_place_name(place_name, column):
    rows = build_pages(*({column: f"{text} {place_name}."} for text in SENTENCES.values()))
    assert predict_countries(BUILTIN_SCORER, rows) == list(SENTENCES)


@pytest.mark.parametrize("language", ["en", "fi", "la", "", "nonsense"])
def test_prior_is_normalized_and_positive(language):
    shares = get_country_shares(language)
    assert shares.sum() == pytest.approx(1)
    assert shares.min() > 0


@pytest.mark.parametrize("suffix", ["co.uk", "de", "com.au", "co.in", "gov.au", "paris"])
def test_hide_tld_removes_suffix_from_all_features(suffix):
    def extract_hidden_features(suffix):
        domain = f"shop.{suffix}"
        html = f"""<title>SHOP.{suffix.upper()}</title><meta property=og:site_name content="Shop.{suffix.upper()}">
            <a href="https://cdn.{domain}/a">www.{domain}</a> """
        html += f'<a href="//other.fr/">ann@{domain}, or bob@other.it.</a>'
        rows = hide_tld(build_pages({"url": f"https://a.news.{domain}/today", "html": html + FILLER}))
        return rows.drop_columns(["url", "url_host", "site", "domain"]).to_pylist()

    features = extract_hidden_features(suffix)
    assert features == extract_hidden_features("com")
    assert {"link:fr", "mention:it"} <= dict(features[0]["clues"]).keys()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We sell tea, milk, and bread—daily.", ["serial commas", "em dashes"]),
        ("We sell tea, milk and bread – daily.", ["lists with no serial comma", "spaced dashes"]),
        ("Dr. Ann B. Lee said “no.”", ["stops inside quotes", "titles with a stop", "middle initials"]),
        ("Dr Lee said ‘no’.", ["single quotes", "stops outside quotes", "titles with no stop"]),
        ("It's the 1st of AMs Ann's well-known 3 - 4.", []),
    ],
)
def test_punctuation_clues_name_each_convention(text, expected):
    assert [clue.split(":")[2] for clue in extract_punctuation_clues(text)] == expected


def test_national_tld_resolves_page_regardless_of_content():
    rows = build_pages(
        {"url": "a.at", "text": SENTENCES["FI"]}, {"text": SENTENCES["FI"]}, {"url": "kenya.at"}, {"url": "a.de"}
    )
    predictions = BUILTIN_SCORER.predict(rows, explain=True).to_pylist()
    assert [prediction["country"] for prediction in predictions] == ["AT", "FI", "AT", "DE"]
    assert predictions[0] == predictions[2]
    assert predictions[0]["explanation"] == ".at domain"


def test_link_targets_are_normalized_to_sites():
    hosts = "shop.b.com", "www.b.com", "c.co.uk", "ann.wordpress.com", "cdn.a.com"
    rows = build_pages({"html": "".join(f"<a href=//{host}/>x</a>" for host in hosts)})
    assert rows["links"].to_pylist() == [["b.com", "c.co.uk", "ann.wordpress.com"]]


def test_geoip_is_ignored_behind_cdn():
    rows = build_pages({"geoip": "US", "headers": {"server": "cloudflare"}})
    evidence = PageEvidence.from_batch(PageBatch(rows), DEFAULT_MASK)
    assert not evidence.values[:, :, SIGNAL_INDEX["geoip"]].any()


def test_model_predicts_country_absent_from_training():
    rows = build_pages(*[{"url": "http://a.de/"}, {"url": "http://a.fr/"}] * 5)
    weights = build_training_set(rows, ["DE", "FR"] * 5).fit(DEFAULT_MASK)
    assert predict_countries(PageScorer(weights, DEFAULT_MASK), build_pages({"url": "http://a.mn/"})) == ["MN"]
    assert "geoip" not in weights.weights["url"]


def test_tld_labels_do_not_change_class_prior():
    rows = build_pages(*({"url": f"http://s{index}.fi/", "html": FILLER} for index in range(60)))
    weights = build_training_set(rows, ["FI"] * 60, "tld").fit(DEFAULT_MASK)
    queries = build_pages({"html": FILLER}, {"url": "http://a.fi/"})
    assert predict_countries(PageScorer(weights, DEFAULT_MASK), queries) == ["US", "FI"]


def test_sparse_evidence_equals_dense_evidence():
    rows = build_pages({"url": "http://a.de/"}, {"html": FILLER}, {"text": SENTENCES["FI"]})
    evidence = PageEvidence.from_batch(PageBatch(rows), DEFAULT_MASK)
    mask = np.array([True, False, True])
    np.testing.assert_equal(vars(SparseEvidence.from_dense(evidence).take(mask).to_dense()), vars(evidence.take(mask)))


def test_fit_allocates_one_dense_copy_of_the_evidence():
    rows = build_pages(*({"url": f"http://s{index}.com/", "html": FILLER} for index in range(200)))
    training_set = build_training_set(rows, ["US", "GB"] * 100)
    dense_bytes = training_set.evidence.to_dense().values.nbytes
    peak_bytes = []

    def record_allocations(features, targets, prior_means, **options):
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        assert features.base.nbytes == dense_bytes  # a view of that copy
        return prior_means

    tracemalloc.start()
    try:
        training_set.fit(DEFAULT_MASK, solve=record_allocations)
    finally:
        tracemalloc.stop()
    assert max(peak_bytes) < 1.5 * dense_bytes


def test_site_counts_are_leave_one_out():
    training_set = build_training_set(build_pages({}, {}), ["NA", "ZW"])
    labels = training_set.labels
    evidence = training_set.evidence.to_dense()
    values = training_set.fit(DEFAULT_MASK).fill_site_counts(evidence, URL, excluded_countries=labels)
    assert values[[0, 1], labels, SIGNAL_INDEX["sites"]].tolist() == [0, 0]
    assert values[[1, 0], labels, SIGNAL_INDEX["sites"]] == pytest.approx(np.log(2))


def test_each_switch_has_signals_and_disables_them():
    assert {signal.group for signal in SIGNALS} == {*DEFAULTS.page_signals.__struct_fields__, "terms"}
    rows = build_pages({"url": "http://a.at/"}, {"url": "http://a.mn/"})
    settings = load_settings(overrides=["page_signals.tld=false"])
    scorer = PageScorer(BUILTIN_SCORER.weights, get_enabled_mask(settings.page_signals))
    first, second = scorer.predict(rows).to_pylist()
    assert first == second
    assert predict_countries(BUILTIN_SCORER, rows) == ["AT", "MN"]


def test_explanation_cites_clues():
    links = "<a href=http://b.at>b</a> <a href=http://c.at>c</a>"
    rows = build_pages({"html": f"{links} Wir sind an jedem Tag der Woche für Sie zu erreichen: +43 1 5321234"})
    (explanation,) = BUILTIN_SCORER.predict(rows, explain=True)["explanation"].to_pylist()
    assert {"links to .at sites", "+43 phone number"} <= set(explanation.split("; "))


def test_builtin_model_is_small_and_has_no_site_counts():
    assert len(BUILTIN_PATH.read_bytes()) < 20_000
    assert not BUILTIN_SCORER.weights.site_counts
    assert set(BUILTIN_SCORER.weights.weights["markup"]) == set(SIGNAL_INDEX) - RETIRED_SIGNAL_NAMES - {"whois_ip"}


def test_format_1_model_reproduces_released_probabilities():
    directory = Path(__file__).parents[1] / "formats/1"
    weights = msgspec.json.decode((directory / "pages-pooled/model.json").read_bytes(), type=PageWeights)
    rows = pq.read_table(directory / "features").sort_by("url")
    probabilities = PageScorer(weights, DEFAULT_MASK).predict_probabilities(rows)
    assert np.log(1 - probabilities.max(axis=1)[:1]) == pytest.approx([-4.1168], abs=1e-4)


@pytest.mark.parametrize(
    "marker",
    [{"html": f"{FILLER} boda sukuma"}, {"html": f"{FILLER}<a href=//pay.com></a>"}, {"addresses": ["41.90.0.1"]}],
    ids=["words", "links", "hosting"],
)
def test_adapt_learns_terms_from_national_pages(marker):
    rows = build_corpus(40, 120, marker)
    assert predict_countries(BUILTIN_SCORER, rows[-2:]) == ["US", "US"]
    assert predict_countries(BUILTIN_SCORER.adapt(rows), rows[-2:]) == ["KE", "US"]


def test_adapt_ignores_small_input():
    rows = build_corpus(2, 5, {"html": f"{FILLER} boda"})
    expected = BUILTIN_SCORER.predict_probabilities(rows)
    assert np.array_equal(BUILTIN_SCORER.adapt(rows).predict_probabilities(rows), expected)


def test_merge_pages_combines_features_by_site():
    rows = build_pages(
        {"html": "<html lang=de>Wien", "language": "en"},
        {"html": "Wien <a href=//b.at>", "language": "de"},
        {},
        {"url": "http://b.com/"},
    )
    merged = PageBatch(merge_pages(rows.slice(0), "site"))
    expected = {"site": ["a.com", "b.com"], "language": ["de", None], "lang": ["de", None]}
    assert merged.rows.select(["site", "language", "lang"]).to_pydict() == expected
    assert merged.rows["links"].to_pylist() == [["b.at"], []]
    votes = merged.count_votes("metropolis").by_country
    assert votes[:, COUNTRY_CODES.index("AT")] == pytest.approx([1 + np.log(2), 0])


@given(st.lists(st.lists(st.sampled_from("abc"), max_size=4), max_size=5))
def test_aligned_batches_never_split_an_origin(key_lists):
    sorted_keys = sorted(key for keys in key_lists for key in keys)
    key_iterator = iter(sorted_keys)
    batches = [
        pa.record_batch({"key": pa.array([next(key_iterator) for _ in keys], pa.string())}) for keys in key_lists
    ]
    aligned = [batch["key"].to_pylist() for batch in align_batches_to_key(batches, "key")]
    assert [key for keys in aligned for key in keys] == sorted_keys
    assert sum(len(set(keys)) for keys in aligned) == len(set(sorted_keys))


def test_prediction_arrays_rank_and_normalize():
    arrays = build_prediction_arrays(np.array([[0.2, 0.5999, 0.2, 0.0001]]), "abcd", max_alternatives=1)
    country, confidence, alternatives, candidates = (array[0].as_py() for array in arrays)
    assert country == "b"
    assert confidence == 0.5999
    assert alternatives == [{"country": "a", "confidence": 0.2}]
    unnormalized = {candidate["country"]: candidate["confidence"] * 0.9999 for candidate in candidates}
    assert unnormalized == pytest.approx({"b": 0.5999, "a": 0.2, "c": 0.2})
