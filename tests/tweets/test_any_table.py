"""Tables and JSON of no known tool: their columns, wrappers, encodings and odd rows."""

import gzip
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import DEFAULTS, build_tweet, read_posts, read_with

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers import json_records, lines
from wherefrom.runtime.readers.column_choices import ColumnChoice, reconcile_choices, summarize_choices
from wherefrom.tweets.corpus.in_memory import build_documents_from_table
from wherefrom.tweets.readers.files import PostReader

TEXTS = ["Grüß euch aus Graz, heute schneit es", "Stuck in Nairobi traffic on Thika Road", "Qué frío hace hoy en Lima"]
USERS = ["mirela_t", "okothw", "lupe_vq"]
PLAIN_HANDLES = [color + noun for color in ("red", "blue", "grey", "tan") for noun in "fox owl elk cat hen".split()]
POSTS = [{"user": user, "text": text} for user, text in zip(USERS, TEXTS, strict=True)]
EXPECTED_POSTS = list(zip(USERS, TEXTS, strict=True))
JETSTREAM_POST = {
    "did": "did:plc:4",
    "time_us": 1700000000000000,
    "commit": {"operation": "create", "collection": "app.bsky.feed.post", "rkey": "r4", "record": {"text": "hello"}},
}


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, *overrides):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        (tmp_path / "posts").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_posts(tmp_path / "posts", *overrides)

    return read_content


def select_fields(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def to_csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


@pytest.mark.parametrize(
    ("user_name", "text_name"),
    [
        ("ScreenName", "OriginalTweet"),
        ("Nutzer", "Nachricht"),
        ("Nom d'utilisateur", "Contenu du message"),
        ("id_usuario", "Texto"),
        ("Автор", "Текст"),
        ("用户昵称", "微博正文"),
        ("from_user_name", "c7"),
    ],
)
def test_columns_are_recognized_in_every_container(read_content, tmp_path, user_name, text_name):
    table = pa.table({"likes": [3, 4, 5], text_name: TEXTS, user_name: USERS, "mood": ["good", "bad", "bad"]})
    pq.write_table(table, tmp_path / "table")
    for content in (table.to_pandas().to_csv(sep=";"), table.to_pylist(), (tmp_path / "table").read_bytes()):
        assert select_fields(read_content(content)[0], "user_id", "text") == EXPECTED_POSTS
    assert select_fields(build_documents_from_table(table, DEFAULTS).to_pylist(), "user_id", "text") == EXPECTED_POSTS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "tweet_id,name,text,tweet_coord,tweet_created,tweet_location\n"
            '181,hb_one,late,"[53.8008, -1.5491]",2015-02-24 11:35:52 -0800,"Leeds, UK"\n',
            {"user_id": "hb_one", "lat": 53.8008, "time": 1424806552000, "location": "Leeds, UK"},
        ),
        ('from_user,text,geo_coordinates\nann,hi,"loc: 55.9533,-3.1883"\n', {"lat": 55.9533, "lon": -3.1883}),
        (
            "from_user_id,text,from_user_name,from_user_realname,from_user_description,from_user_timezone\n"
            "833,hi,tc_ann,A B,Nurse in Dublin,Dublin\n",
            {"handle": "tc_ann", "name": "A B", "description": "Nurse in Dublin", "time_zone": "Dublin"},
        ),
        (
            "Autor;Text;Standort;Breitengrad;Längengrad;Sprache\nann;hallo;Graz;47,07;15,44;de\n",
            {"user_id": "ann", "location": "Graz", "lat": 47.07, "lon": 15.44, "language": "de"},
        ),
        (
            'text,a,b,c,d\nhi,@ann,"47.07, 15.44",2020-02-10T22:30:00Z,en\n',
            {"user_id": "ann", "lat": 47.07, "time": 1581373800000, "language": "en"},
        ),
        ("text,Link\nhi,https://x.com/ann/status/181\n", {"user_id": "ann"}),
        (
            "Date\tURL\tAuthor Name\tAuthor Handle\tTitle\tOpening Text\tHit Sentence\tCountry\n"
            "2026-06-25\thttps://x.com/a/status/1\tAnn B\t@ann\t\t\tQué frío hace hoy\tPeru\n".encode("utf-16"),
            {"user_id": "ann", "text": "Qué frío hace hoy", "location": None},
        ),
        ([{"user": {"login": "ann"}, "content": {"rendered": "hi all"}}], {"user_id": "ann", "text": "hi all"}),
        ("subreddit,redditor,Kommentar\nde,ann,hallo\n", {"user_id": "reddit:ann", "text": "hallo"}),
        ("account,status,c\nann,verified,Rain again in the old town\n", {"text": "Rain again in the old town"}),
    ],
    ids=range(10),
)
def test_role_is_filled_by_name_or_content(read_content, content, expected):
    (row,), _ = read_content(content)
    assert {name: row[name] for name in expected} == expected


@pytest.mark.parametrize(
    "name", ["right_answer", "expected", "label", "true_location", "country", "state", "home", "gold_coords", "city"]
)
@pytest.mark.parametrize("value", ["Austin, TX", "30.267, -97.743", "en", "He lives in the north of Texas"])
def test_ground_truth_is_neither_evidence_nor_an_error(read_content, name, value):
    assert read_content(to_csv(user=["a"], text=["hi"], **{name: [value]}))[0] == read_content("user,text\na,hi\n")[0]


def test_categories_counts_and_scores_are_no_ambiguity(read_content):
    other_columns = {
        "airline": ["Delta", "United", "Delta"],
        "kind": ["not_spam", "spam", "spam"],
        "reach": [120, 4500, 120],
        "polarity": [0.1234, -0.5678, 0.3333],
        "subjectivity": [0.9876, 0.1111, 0.2222],
        "uuid": ["a1b2c3", "d4e5f6", "a7b8c9"],
    }
    rows, _ = read_content(to_csv(text=TEXTS, **other_columns))
    assert select_fields(rows, "text", "lat") == [(text, None) for text in TEXTS]


@pytest.mark.parametrize(
    ("name", "categories"),
    [
        ("brand", PLAIN_HANDLES),
        ("candidate", ["Joe Biden", "Elizabeth Warren", "Bernie Sanders"]),
        ("hurricane", ["Maria", "Michael", "Irma"]),
    ],
)
def test_named_category_column_is_no_ambiguity(read_content, name, categories):
    rows, _ = read_content(to_csv(text=TEXTS * len(categories), **{name: categories * len(TEXTS)}))
    assert [row["text"] for row in rows] == TEXTS * len(categories)


@pytest.mark.parametrize(
    ("columns", "setting", "field", "expected"),
    [
        ({"c1": TEXTS, "c2": TEXTS[::-1], "user": USERS}, "text=c1", "text", TEXTS[0]),
        ({"text": TEXTS, "who is it": ["ann_77", "BobK", "ann_77"]}, "user_id=who_is_it", "user_id", "ann_77"),
        ({"text": TEXTS, "c": ["Leeds, England", "Austin, TX", ""]}, "location=c", "location", "Leeds, England"),
        ({"text": TEXTS, "p": [53.8008] * 3, "q": [-101.549] * 3}, "lat=p,lon=q", "lon", -101.549),
        ({"Place": ["Cork, Ireland"] * 3, "n": [1, 2, 3]}, "location=Place", "location", "Cork, Ireland"),
        ({"text": TEXTS, "c": ["alice", "bob", "alice"]}, "user_id=c", "user_id", "alice"),
        ({"text": TEXTS, "c": ["José Ruiz", "Mei Tan", "José Ruiz"]}, "user_id=c", "user_id", "José Ruiz"),
        ({"text": TEXTS * 20, "c": PLAIN_HANDLES * 3}, "user_id=c", "user_id", "redfox"),
    ],
    ids=range(8),
)
def test_ambiguous_column_raises_error_with_working_setting(read_content, columns, setting, field, expected):
    with pytest.raises(UserError, match="wherefrom inspect") as error:
        read_content(to_csv(**columns))
    assert f"`input.names={setting}`" in str(error.value)
    assert read_content(to_csv(**columns), f"input.names={setting}")[0][0][field] == expected


def test_underscore_says_that_no_column_has_the_role(read_content):
    content = to_csv(text=TEXTS, c=["Leeds, England"] * 3, lang=["en"] * 3)
    with pytest.raises(UserError, match="language=_,location=_`"):
        read_content(content, "input.names=language=_")
    rows, _ = read_content(content, "input.names=language=_,location=_")
    assert select_fields(rows, "location", "language") == [(None, None)] * 3


def test_choices_of_one_header_are_united_or_conflict():
    text_only = ColumnChoice("a", (("text", "c1"),), ("c2",))
    with_geotag = ColumnChoice("a", (("geotag", "c2"), ("text", "c1")), ())
    assert reconcile_choices([text_only, with_geotag._replace(header_key="b")], {}) == {}
    assert reconcile_choices([text_only, with_geotag], {}) == {"a": with_geotag.names}
    with pytest.raises(UserError, match="'c1' or 'c2' may hold text"):
        reconcile_choices([text_only, ColumnChoice("a", (("text", "c2"),), ())], {})
    recognized, unused = summarize_choices([text_only])
    assert ("text=c1" in recognized, unused.endswith(": c2.")) == (True, True)


@pytest.mark.parametrize(
    "document",
    [
        {"tweets": POSTS, "threads": []},
        {"posts": POSTS},
        {"data": POSTS},
        {"title": "A walk", "description": "In Lisbon, Portugal", "uploader": "Walks", "comments": POSTS},
        {"antwort": {"treffer": [{"Nutzer": user, "c": text} for user, text in EXPECTED_POSTS]}},
        {"hits": {"hits": [{"_id": 1, "_source": post} for post in POSTS]}},
        {"days": [{"day": 1, "items": POSTS[:1]}, {"day": 2, "items": []}, {"day": 3, "items": POSTS[1:]}]},
        {"accounts": [{"user": user, "tweets": [{"text": text}]} for user, text in EXPECTED_POSTS]},
        dict(zip("123", POSTS, strict=True)),
        json.loads(pd.DataFrame(POSTS).to_json()),
        json.loads(pd.DataFrame(POSTS).to_json(orient="split")),
    ],
    ids=range(11),
)
@pytest.mark.parametrize("indent", [None, 1])
def test_records_are_found_in_their_wrapper(read_content, document, indent):
    rows, tally = read_content(json.dumps(document, indent=indent))
    assert select_fields(rows, "user_id", "text", "description") == [(*post, None) for post in EXPECTED_POSTS]
    assert tally.read == 3


def test_wrapped_records_are_read_by_their_platform(read_content):
    view = {"uri": "at://did:plc:a/app.bsky.feed.post/1", "record": {"text": "hi", "py_type": "app.bsky.feed.post"}}
    assert select_fields(read_content([{"posts": [view], "hits_total": 1}])[0], "user_id", "text") == [
        ("did:plc:a", "hi")
    ]
    rows, tally = read_content([{"found": [build_tweet(1, 2), 7]}, {"found": []}])
    assert select_fields(rows, "user_id", "post_id") == [("2", "1")]
    assert (tally.skipped, tally.rejected) == ({"empty_list": 1}, {"unexpected_json": 1})


def test_record_with_lists_is_no_wrapper(read_content):
    assert select_fields(read_content([{"user": "a", "text": "hi", "comments": POSTS}])[0], "user_id") == [("a",)]
    profile = {"user": "a", "location": "Graz", "hashtags": [{"text": "snow"}]}
    assert select_fields(read_content([profile])[0], "user_id", "text") == [("a", "")]


def test_wrapper_fields_are_not_kept(tmp_path):
    (tmp_path / "posts").write_text(json.dumps({"query": "snow", "found": POSTS[:1]}))
    (row,), _ = read_with(PostReader(DEFAULTS, ["*"]), tmp_path / "posts")
    assert "snow" not in json.dumps(row)


@pytest.mark.parametrize("indent", [None, 1])
def test_wrapper_may_exceed_the_limit_of_a_record(read_content, monkeypatch, indent):
    for module in (lines, json_records):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 1 << 20)
    posts = [{"user": f"u{number}", "text": "x" * 3000} for number in range(400)]
    chats = [{"name": "small", "messages": POSTS}, {"name": "large", "messages": posts}]
    content = json.dumps({"chats": {"list": chats}, "left": POSTS[:1]}, indent=indent)
    rows, tally = read_content(content)
    assert ([row["user_id"] for row in rows], tally.read) == (
        [*USERS, *(post["user"] for post in posts), USERS[0]],
        404,
    )
    rows, tally = read_content(content[:-5000])
    assert (len(rows), tally.rejected) == (401, {"damaged_file": 1})


def test_list_or_object_is_never_a_text(read_content):
    texts = ["plain", ["Grüß ", {"type": "bold", "text": "euch"}], ["one", "two"], {"a": 1}, [{"id": 1, "text": "x"}]]
    rows, tally = read_content([{"user": "a", "text": text} for text in texts])
    assert [row["text"] for row in rows] == ["plain", "Grüß euch", "one\ntwo"]
    assert tally.rejected == {"text_is_not_a_string": 2}
    with pytest.raises(UserError, match="Explode"):
        build_documents_from_table(pa.table({"tweets": [POSTS]}), DEFAULTS)


@pytest.mark.parametrize(
    ("content", "post_counts"),
    [
        ("user_name,user_location,user_created,text\nJo,Leeds,2010,a\nJo,Austin,2011,b\nJo,York,2010,c\n", [2, 1]),
        ("user_name,user_location,text\nJo,Leeds,a\nJo,Austin,b\n", [1, 1]),
        ("UserScreenName,UserName,Text\nSam,@sam_yorks,a\nSam,@sam_atx,b\n", [1, 1]),
        ("author,handle,text\nSam Li,sam_yorks,a\nSam Li,sam_atx,b\n", [1, 1]),
        ("user_id,handle,location,text\nsam,old,Leeds,a\nsam,new,Austin,b\n", [2]),
        ("screen_name,location,text\nsam,Leeds,a\nsam,Austin,b\n", [2]),
    ],
)
def test_display_name_is_not_an_id(read_content, content, post_counts):
    user_ids = pd.Series([row["user_id"] for row in read_content(content)[0]])
    assert user_ids.value_counts().tolist() == post_counts


def test_truncated_post_id_costs_only_the_id(read_content):
    rows, tally = read_content("id,user_screen_name,text\n1.30E+18,a,hello\n1.30E+18,b,hello\n")
    assert (select_fields(rows, "user_id", "post_id"), tally.warnings) == (
        [("a", None), ("b", None)],
        {"truncated_post_id": 2},
    )


@pytest.mark.parametrize("marker", ["\\N", "NA", "NULL", "nan", "None", ""])
def test_missing_value_never_beats_a_present_one(read_content, marker):
    content = f"user_id\ttext\tfull_text\tlocation\tuser_location\n1\tRain in Bergen\t{marker}\t{marker}\tBergen\n"
    assert select_fields(read_content(content)[0], "text", "location") == [("Rain in Bergen", "Bergen")]
    assert select_fields(
        read_content([{"user_id": None, "author": "a", "text": marker, "body": "hi"}])[0], "user_id", "text"
    ) == [("a", "hi")]


@pytest.mark.parametrize("first_count", [1, 60])
def test_each_record_is_read_by_its_own_format(read_content, first_count):
    comment = {"author": "ann", "subreddit": "de", "body": "hello", "id": "k4"}
    records = {"7": build_tweet(1, 7), "did:plc:4": JETSTREAM_POST, "reddit:ann": comment}
    records["bob"] = {"uid": "bob", "content": "hello"}
    for first_record in records.values():
        rows, tally = read_content([*[first_record] * first_count, *records.values(), {"did": "x", "what": 1}])
        assert set(select_fields(rows, "user_id", "text")) - {("x", "")} == {(user_id, "hello") for user_id in records}
        assert tally.read == first_count + 5
        assert all(row["text"] or row["kind"] for row in rows)


@pytest.mark.parametrize("subreddit", [None, "de"])
def test_one_subreddit_does_not_make_a_table_reddit(read_content, subreddit):
    records = [{"user_id": number, "text": "hello"} for number in range(5)]
    records[3]["subreddit"] = subreddit
    assert [row["user_id"] for row in read_content(records)[0]] == list("01234")


def test_valid_utf8_is_never_refused(read_content):
    rows, tally = read_content("user,text\n" + "ann,cut emoji \ufffd\n" * 20)
    assert (len(rows), tally.warnings) == (20, {})


def test_invalid_bytes_are_counted_or_name_their_line(read_content):
    valid_lines = ("user,text\n" + "u,héllo wörld ü\n" * 400).encode()
    with pytest.raises(UserError, match=r"line 402.*input\.encoding"):
        read_content(gzip.compress(valid_lines + "v,Köln Zürich\n".encode("cp1252") * 50))
    rows, tally = read_content(valid_lines + b"v,cut \xe2\x98\n")
    assert (rows[-1]["text"], tally.warnings) == ("cut \ufffd", {"undecodable_bytes": 1})
    for content in (b'{"text": "K\xf6ln"}', b'[{"text": "K\xf6ln"}]'):
        assert read_content(content)[1].warnings == {"undecodable_bytes": 1}


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("<U+672D><U+5E4C><U+5E02>", "札幌市"),
        ("<U+0001F600> <U+D83D><U+DE00> <f0><9f><98><80>", "😀 😀 😀"),
        ("b'caf\\xc3\\xa9'", "café"),
        ("b'ut <b>not</b> <U+FFFFFFFF>", "b'ut <b>not</b> <U+FFFFFFFF>"),
    ],
)
def test_escapes_of_r_and_python_are_decoded(read_content, written, expected):
    assert select_fields(read_content(to_csv(text=[written], location=[written]))[0], "text", "location") == [
        (expected,) * 2
    ]


def test_user_that_pandas_serialized_is_unpacked(read_content):
    user = {"name": "Mirela T", "username": "@mirela_t", "profile_id": "500"}
    rows, _ = read_content(to_csv(text=["hi"], user=[user], date=["Mar 2, 2024 · 1:05 PM UTC"]))
    assert select_fields(rows, "user_id", "name", "time") == [("mirela_t", "Mirela T", 1709384700000)]


def test_unescaped_quotes_stay_in_their_field(read_content):
    texts = ["calm day", 'he said "later"; then left', 'a 12" pizza; yum', 'a "quoted" word']
    rows, _ = read_content("username;text;geo;id\n" + "".join(f'g;"{text}";;"18110000000"\n' for text in texts))
    assert select_fields(rows, "text", "post_id") == [(text, "18110000000") for text in texts]


@pytest.mark.parametrize("last_row", ["Total,,17", ",Grand Total,17", "Summe:,2,17"])
def test_total_row_is_no_user(read_content, last_row):
    rows, tally = read_content(f"user,text,likes\nTotal,new petrol station,9\nann,Total,8\n{last_row}\n")
    assert ([row["user_id"] for row in rows], tally.skipped) == (["Total", "ann"], {"total_row": 1})


def test_concatenated_archive_parts_are_all_read(read_content):
    parts = [[{"tweet": {"id_str": str(number), "full_text": "hi"}}] for number in range(2)]
    content = "".join(f"window.YTD.tweets.part{n} = {json.dumps(part, indent=1)}" for n, part in enumerate(parts))
    rows, tally = read_content(content)
    assert ([row["post_id"] for row in rows], tally.rejected) == (["0", "1"], {})


def test_second_header_in_another_order_raises_error(read_content):
    with pytest.raises(UserError, match="second header on line 3"):
        read_content("user,text\nann,hi\ntext,user\nhello,bob\n")


def test_handle_column_stays_the_id_beside_a_serialized_user(read_content):
    content = to_csv(text=["hi"] * 2, user=[{"id": 7, "location": "Graz"}] * 2, username=["ann", None])
    assert select_fields(read_content(content)[0], "user_id", "location") == [("ann", "Graz"), ("7", "Graz")]


def test_shared_display_name_stays_a_handle_for_exclusion(read_content):
    assert (
        select_fields(read_content("user_name,location,text\nJo,Leeds,a\nJo,Austin,b\n")[0], "handle") == [("Jo",)] * 2
    )
