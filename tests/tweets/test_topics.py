"""A place that is talked about is no home. The corpora are synthetic, and measure no accuracy."""

import numpy as np
import pandas as pd
import pytest
from documents import build_documents

from wherefrom import UserError, locate_users
from wherefrom.tweets.pooled.batch import UserBatch
from wherefrom.tweets.pooled.signals.redaction import FILLER
from wherefrom.tweets.pooled.signals.roles import find_check_in_lines
from wherefrom.tweets.pooled.topics.detection import fit_topic
from wherefrom.tweets.pooled.topics.redaction import Topic

WORDS = "we went out to see some friends and had dinner before going back to work again after a long week".split()
UKRAINE_POSTS = [
    "Kyiv, Ukraine was hit again last night. Call your senator",
    "Praying for the people of Kharkiv, Ukraine",
    "I just donated to a hospital in Lviv, Ukraine",
]


def build_corpus(*insertions, words=WORDS, separator=" ", user_count=120):
    """Return users who each write random `words` around one of `insertions`."""
    generator = np.random.default_rng(0)
    texts = []
    for index in range(user_count):
        before, after = (separator.join(generator.choice(words, 4)) for _ in range(2))
        texts.append(separator.join([before, insertions[index % len(insertions)], after]))
    return build_documents(text=texts)


def redact_text(topic, text, column="text"):
    redacted = topic.redact(build_documents(**{column: [text]}))[column][0].as_py()
    return " ".join(redacted.replace(FILLER, " ").split())


@pytest.mark.parametrize(
    ("insertions", "expected"),
    [
        (["Hong Kong", "hong kong", "Hong Kong"], {"Hong Kong"}),
        (["#get_out_now"], {"#get_out_now"}),
        (["Kharkiv", "Odesa", "#Mariupol", ""], {"Kharkiv", "Odesa", "#Mariupol"}),
        (["ivermectin"], {"ivermectin"}),
        (["#مهسا_امینی"], {"#مهسا_امینی"}),
        (["غزة", "غزة", ""], {"غزة"}),
        (["NHS", "USA"], {"NHS", "USA"}),
        (["ottawa", "gaza", ""], {"ottawa", "gaza"}),
        (["RT"], set()),
        (["Харків"], {"Харків"}),
        (["Ottawa", *[""] * 9], set()),
        ([""], set()),
    ],
)
def test_fit_topic_detects_the_query(insertions, expected):
    assert set(fit_topic(build_corpus(*insertions)).terms) == expected


@pytest.mark.parametrize(
    "forms",
    [
        ["홍콩", "홍콩은", "홍콩의", "홍콩에서"],
        ["вакцина", "вакцины", "вакцину", "вакциной"],
        ["rokote", "rokotteen", "rokotetta", "rokotteella"],
    ],
)
def test_fit_topic_detects_inflected_term(forms):
    topic = fit_topic(build_corpus(*forms * 20, forms[0] + forms[1][-1] * 2))
    assert set(topic.terms) == set(forms)
    assert redact_text(topic, f"{forms[0]}{forms[1][-1] * 2} or {forms[2]}") == "or"


def test_fit_topic_detects_term_in_unspaced_script():
    corpus = build_corpus("豪雨災害", words=list("はがのをにでとも今日朝夜私猫犬本水山川"), separator="")
    assert fit_topic(corpus).terms == ("豪雨災害",)


def test_function_words_of_a_rare_language_are_no_topic():
    words = "eta baina ere hori gaur atzo dago dira zuen nahi behar egin izan oso asko gero orain beti inoiz".split()
    assert fit_topic(build_corpus("", words=words)).terms == ()


def test_ordinary_words_of_timelines_are_no_topic():
    openers = ["Thanks", "Yeah", "Maybe", "Nice"]
    lines = "\n".join(["we got out"] * 9)
    texts = [f"{openers[index % len(openers)]} we did\n{lines}" for index in range(120)]
    assert fit_topic(build_documents(text=texts)).terms == ()
    assert fit_topic(build_documents(text=[f"see Kharkiv\n{lines}"] * 120)).terms == ("Kharkiv",)


def test_thai_syllables_are_no_topic():
    texts = ["ดีเลย", "ไปกัน", "ยกมือ", "กินนม"] * 30
    assert fit_topic(build_documents(text=texts)).terms == ()


def test_check_ins_are_no_topic():
    texts = [f"I'm at Store {index} in Des Moines, IA" for index in range(60)]
    assert fit_topic(build_documents(text=texts)).terms == ()


def test_empty_terms_switch_detection_off():
    assert fit_topic(build_corpus("Ukraine"), Topic.from_terms("")).terms == ()


@pytest.mark.parametrize(
    ("terms", "text", "expected"),
    [
        ("ukraine", "UKRAINE and #StandWithUkraine from Omaha", "and from Omaha"),
        ("Ukraine", "Lviv or Україна, not Warsaw", "or , not Warsaw"),
        ("Hong Kong", "#hongkong, Hong  Kong", ","),
        (["#FloridaMan"], "Miami again\nI'm at Target in Tampa, FL", "again I'm at Target in Tampa, FL"),
        ("Украина", "#СлаваУкраина today", "today"),
        ("Filistin", "#ÖzgürFilistinİçin today", "today"),
        ("कश्मीर", "#हमाराकश्मीर today", "today"),
        ("a.b,(", "ab cd", "cd"),
    ],
)
def test_redact_removes_terms_and_their_areas(terms, text, expected):
    assert redact_text(Topic.from_terms(terms), text) == expected


def test_redact_removes_shared_lines_and_keeps_stated_home():
    topic = fit_topic(build_documents(text=[f"RT @a{index}: {UKRAINE_POSTS[1]}" for index in range(40)]))
    assert redact_text(topic, f"{UKRAINE_POSTS[1]}\nfor the win") == ", for the win"
    assert redact_text(topic, "Nurse 🇺🇦", "description") == "Nurse"
    resident = build_documents(description=["I live in Kharkiv, Ukraine"])
    assert topic.redact(resident)["home"].equals(resident["home"])
    assert resident["home"].null_count == 0


def test_too_many_terms_raise_user_error():
    with pytest.raises(UserError, match="`topic` has 1,001 terms"):
        Topic.from_terms(map(str, range(1001)))


def test_find_check_in_lines():
    texts = ["hi\nI'm at Target in Orange, CA", "RT @a: Sunset @ Wilkins, Nevada", "Love em Recife https://t.co/a"]
    users = build_documents(text=[*texts, texts[2]], links=[None, None, "instagram.com", "example.com"])
    assert find_check_in_lines(UserBatch(users)).tolist() == [False, True, False, True, False]


def test_topical_posts_do_not_overrule_stated_home():
    homes = {"Houston, TX": "US-TX", "Alaska": "US-AK", "Leeds": "GB-ENG", "Bavaria": "DE-BY"}
    posts = [*UKRAINE_POSTS, "\n".join(UKRAINE_POSTS), "I have never been to Florida\nWish I was in Miami, Florida"]
    table = pd.DataFrame([(home, post) for home in homes for post in posts], columns=["location", "text"])
    assert locate_users(table).region_code.tolist() == table.location.map(homes).tolist()


def test_mention_alone_gives_no_confident_place():
    texts = [*UKRAINE_POSTS, "I have never been to Florida", "Wuhan lab leak needs investigating"]
    predictions = locate_users(pd.DataFrame({"text": texts}))
    assert not predictions.country.isin(["UA", "CN"]).any()
    assert predictions.confidence.max() < 0.5
    assert predictions.region.isna().all()


def test_given_topic_removes_mention_in_locate_users():
    table = pd.DataFrame({"text": ["Thinking of Miami and Tampa, Florida"]})
    assert locate_users(table).lat[0] < 31
    assert locate_users(table, topic="Florida").lat[0] > 31


def test_locate_users_detects_topic():
    table = build_corpus("Miami and Tampa, Florida", user_count=30).select(["text"]).to_pandas()
    assert locate_users(table, topic="").lat.max() < 31
    assert locate_users(table).lat.min() > 31


def test_subject_or_destination_in_description_is_no_home():
    descriptions = ["Travelled to Peru", "Just back from Iceland", "Escribo sobre Argentina", "My book about Nigeria"]
    predictions = locate_users(pd.DataFrame({"description": descriptions}))
    assert not predictions.country.isin(["PE", "IS", "AR", "NG"]).any()
