"""The limits on a page's cost. Expensive pages are parsed in a child process, with limits on memory and CPU time."""

import multiprocessing
import random
import resource
from concurrent.futures import ProcessPoolExecutor

import psutil
import pytest

from wherefrom.pages.features.clues import extract_clue_columns
from wherefrom.pages.features.clues.markup import extract_markup_clues
from wherefrom.pages.features.extraction import extract_features
from wherefrom.pages.features.limits import MAX_PAGE_BYTES, MAX_TAGS, UnusablePageError
from wherefrom.pages.features.parsing import parse_page

MAX_ADDED_MEMORY_BYTES = 10**9
MAX_CPU_SECONDS = 5
# Each is a tag count and a size in bytes.
MAX_UNMETERED_SIZE = (10_000, 2 << 20)
MAX_SIZE = (MAX_TAGS, MAX_PAGE_BYTES)
CC = "http://creativecommons.org/licenses/by/3.0/de/"
LONG_VALUE = "x" * 100_000
REOPENED_LINK_PAGE = f'<p><a href="{LONG_VALUE}">' + "<p>x" * 4000

# A template is a prefix, then fragments that are repeated to fill equal shares of the page. {} is a counter.
TEMPLATES = {
    "reopened": ("", "<p><font color={}>x"),
    "reopened often": ("<p>" + "".join(f"<b a={n}>" for n in range(400)), "<p>x"),
    "reopened long link": (f'<p><a href="//😀{LONG_VALUE}">', "<p>x"),
    "reopened licence": (f'<p><a href="{CC}{LONG_VALUE}" class="{LONG_VALUE}">', "<p>x"),
    "reopened attributes": ("<p><a " + " ".join(f"a{n}" for n in range(10_000)) + ">", "<p>x"),
    "never closed": ("", "<font c={}>", "<meta>"),
    "misnested": ("", "<b a={}><div>", "</b>x"),
    "misnested in svg": ("<b a><svg>" * 400, "\1<div>", "</x{}></select></b>"),
    "templates": ("<template><nobr>" * 400, "<meta>x"),
    "deep": ("", "<div>x</span>"),
    "stray end tags": ("<span>" * 490, "</x>"),
    "fostered text": ("<table>", "x<tr>"),
    "attributes": ("<a", " a{}"),
    "merged attributes": ("", "<body a{}>"),
    "names": ("", "<x{} a{}></x{}>"),
    "parse errors": ("<p>" + " " * 2048, "\1\0&#0;"),
    "control characters": ("<p>", "\1"),
    "quotes in a name": ("<p ", '"'),
    "everything": ("<p>😀" + "".join(f"<b a={n}>" for n in range(16)), "\1", "<p>x", "x"),
    "licences beside a large element": (f"<i resource={CC}></i><i>" * 200, "<b>x</b>"),
    "long meta": ('<meta name=a content="', "cc by a.com Creative Commons "),
    "own suffix": ("<p>", "a.com .com "),
    "only own suffix": ("<p>a", ".com"),
    "only own domain": ("<p>", "a.com."),
    "digits": ("<p>", "0{} +49 30 "),
    "one comment": ("<!--", "-😀"),
    "lines": ("<p>😀", "a\n"),
    "meta": ("", "<meta name={} content=x>"),
    "telephone links": ("", "<a href=tel:+4930{}1234>x</a>"),
    "one link": ('<a href="', "\n//a.bc", "tel:+4930{}1234\n"),
    "timestamps": ("", "T00:00:00.{}+01:00"),
    "addresses": ("", '"addressCountry":"x{}",'),
    "spaces after an address": ('"addressCountry"', " "),
    "licences": ("", f"<a href={CC}>x</a>"),
    "nested licences": (f"<span resource={CC}>" * 400, "<i>photo 😀 photo photo photo photo photo</i>"),
    "licences among empty elements": ("", "<i></i>", f"<i resource={CC}></i>"),
    "licence names": ("<p>", "CC BY Creative Commons "),
    "rdf": (f"<!-- {CC} ", "<license rdf:", "Work rdf:about="),
    "rdf licences": ("<!--", f'<license rdf:resource="{CC}">'),
}
TAG_NAMES = "a b nobr p div li td table template svg select body".split()
FRAGMENTS = [
    *(f"<{name}>" for name in TAG_NAMES),
    *(f"</{name}>" for name in TAG_NAMES),
    *("<b a={}>", "<a href={}>", "<body a{}>", "<option selected>", "<meta>", "<!--x-->", f"<a href={CC}>", "x", "\1"),
]


def build_largest_page(template, max_tags, max_bytes):
    html, *fragments = template
    remaining_tags = max_tags - html.count("<")
    remaining_bytes = max_bytes - len(html.encode())
    for fragment in fragments:
        max_fragment_bytes = len(fragment.replace("{}", "9999999").encode())
        max_repeats = remaining_bytes // max_fragment_bytes
        if "<" in fragment:
            max_repeats = min(max_repeats, remaining_tags // fragment.count("<"))
        repeat_count = max_repeats // len(fragments)
        if "{}" in fragment:
            html += "".join(fragment.replace("{}", str(index)) for index in range(repeat_count))
        else:
            html += fragment * repeat_count
    return html.encode()


def process_page(html):
    """Return the reason why the page is unusable, or `used`."""
    try:
        page = parse_page("http://a.com/", html)
    except UnusablePageError as error:
        return error.args[0]
    extract_features(page)
    extract_clue_columns(page)
    return "used"


def set_resource_limits():
    max_memory_bytes = psutil.Process().memory_info().vms + MAX_ADDED_MEMORY_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (max_memory_bytes, max_memory_bytes))
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))


def process_page_in_child(html):
    """Return the result of `process_page`. It raises if the child exceeds a resource limit."""
    process_page("<p>Paris")  # loads the lexicon, which the child inherits
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(1, context, initializer=set_resource_limits) as executor:
        return executor.submit(process_page, html).result()


def assert_within_resource_limits(template, size):
    outcome = process_page_in_child(build_largest_page(template, *size))
    assert outcome not in ("page_too_large", "too_many_tags"), template


@pytest.mark.parametrize(
    ("build_html", "expected"),
    [
        (lambda: "".join(f'<p><font color="#{n:06x}">line' for n in range(9000)), "too_many_unclosed_tags"),
        (lambda: "<div>x</span>" * 160_000, "too_many_tags"),
        (lambda: "<div>x</span>" * 20_000, "nested_too_deeply"),
        (lambda: REOPENED_LINK_PAGE, "used"),  # the parser itself limits the attributes that it copies to about 1 MiB
        (lambda: "x" * (MAX_PAGE_BYTES + 1), "page_too_large"),
        (lambda: "<p>Bonjour Paris</p><svg>" + '<circle cx="1" cy="2" r="1"/>' * 25_000 + "</svg>", "used"),
        (lambda: "<table>" + "<tr><td><a href=/a>Paris</a><td><font size=1>1" * 30_000, "used"),
        (lambda: f'<p>Paris<img src="data:,{LONG_VALUE * 160}">', "used"),
        (lambda: "<div>A post that its forum never closes" * 3000, "used"),
        (lambda: "<p><font face=Arial><b>A line" * 9000, "used"),
    ],
    ids=["fonts", "very deep", "deep", "long link", "large", "circles", "table", "image", "forum", "same font"],
)
def test_limits_reject_only_expensive_pages(build_html, expected):
    assert process_page_in_child(build_html()) == expected


def test_attribute_limit_counts_reopened_elements(monkeypatch):
    monkeypatch.setattr("wherefrom.pages.features.limits.MAX_ATTRIBUTE_CHARACTERS", 500_000)
    assert process_page_in_child(REOPENED_LINK_PAGE) == "attributes_too_long"


@pytest.mark.parametrize("limit", ["MAX_PARSING_SECONDS", "MAX_PARSING_BYTES"])
def test_metered_parse_stops_at_limit(monkeypatch, limit):
    monkeypatch.setattr(f"wherefrom.pages.features.limits.{limit}", -(1 << 30))
    assert process_page("<p>x" * 11_000) == "too_costly_to_parse"


@pytest.mark.parametrize("name", TEMPLATES)
def test_largest_unmetered_pages_stay_within_resource_limits(name):
    assert_within_resource_limits(TEMPLATES[name], MAX_UNMETERED_SIZE)


@pytest.mark.slow
@pytest.mark.no_spark
@pytest.mark.parametrize("name", TEMPLATES)
def test_largest_pages_stay_within_resource_limits(name):
    assert_within_resource_limits(TEMPLATES[name], MAX_SIZE)


@pytest.mark.slow
@pytest.mark.no_spark
@pytest.mark.parametrize("seed", range(8))
def test_random_templates_stay_within_resource_limits(seed):
    rng = random.Random(seed)
    template = [""]
    for _ in range(3):
        fragments = rng.choices(FRAGMENTS, k=rng.randint(1, 3))
        template.append("".join(fragments))
    assert_within_resource_limits(template, MAX_UNMETERED_SIZE)
    assert_within_resource_limits(template, MAX_SIZE)


@pytest.mark.parametrize(("earlier_match_count", "expected"), [(99_999, ["offset:+0530"]), (100_000, [])])
def test_markup_search_ends_after_100_000_matches(earlier_match_count, expected):
    html = f'<script>{"T0 " * earlier_match_count}"2024-01-31T10:00:00+05:30"</script><p>Hello'
    assert list(extract_markup_clues(parse_page("http://a.com/", html))) == expected
