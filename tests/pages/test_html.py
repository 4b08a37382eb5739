"""Encoding detection and parsing of HTML."""

import codecs

import pytest

from wherefrom.pages.features.html import parse_html
from wherefrom.pages.features.limits import UnusablePageError

RUSSIAN = "Наш клуб собирается по вторникам в городской библиотеке, и мы всегда рады новым участникам."
KOREAN = "우리 모임은 매주 화요일에 도서관에서 열립니다. 새로운 회원을 환영합니다."
JAPANESE = "私たちの会は毎週火曜日に図書館で開かれます。"
LONG_SCRIPT = b"<script>" + b"x = 1;" * 10_000 + b"</script>"


def parse_paragraph_text(html, content_type=None):
    tree, source = parse_html(html, content_type)
    text = tree.select_one("p").text
    assert text.encode() in source.decode(errors="replace").encode()
    return text


@pytest.mark.parametrize("declaration", ["header", "meta", "late meta", "none"])
@pytest.mark.parametrize(
    ("text", "codec", "label"),
    [
        (RUSSIAN, "utf-8", "UTF8"),
        (RUSSIAN, "cp1251", "windows-1251"),
        (RUSSIAN, "koi8-r", "KOI8-R"),
        (KOREAN + " 똠", "cp949", "euc-kr"),  # WHATWG maps this label to its superset, cp949
        (KOREAN, "cp949", "cp949"),  # not a WHATWG label
        (JAPANESE, "shift_jis", "x-sjis"),
        (JAPANESE, "iso2022_jp", "iso-2022-jp"),
        ("“Das Café schließt früh”, für 5 €", "cp1252", "iso-8859-1"),
    ],
    ids=range(8),
)
def test_parse_html_decodes_text_between_long_scripts(text, codec, label, declaration):
    meta = f"<meta charset={label}>"
    prefix_by_declaration = {"meta": meta, "late meta": f"<!--{' ' * 5000}-->{meta}"}
    prefix = prefix_by_declaration.get(declaration, "").encode()
    html = prefix + LONG_SCRIPT + f"<p>{text}</p>".encode(codec) + LONG_SCRIPT
    content_type = f'text/html; Charset="{label}"' if declaration == "header" else "text/html"
    assert parse_paragraph_text(html, content_type) == text


def test_encoding_precedence_is_bom_then_header_then_meta():
    html = "<meta charset=koi8-r><p>Да"  # too short for statistical detection
    assert parse_paragraph_text(html.encode("koi8-r")) == "Да"
    assert parse_paragraph_text(html.encode("cp1251"), "text/html; charset=windows-1251") == "Да"
    assert parse_paragraph_text(html.encode("utf-16"), "text/html; charset=windows-1251") == "Да"
    assert parse_paragraph_text(html.encode("utf-16-le"), "text/html; charset=utf-16") == "Да"


@pytest.mark.parametrize("charset", ["", "none", "base64", "é", "a\0b", "\udc80", "utf-8\r\nX: y"])
def test_invalid_header_charset_is_ignored(charset):
    html = "<meta charset=koi8-r><p>Да".encode("koi8-r")
    assert parse_paragraph_text(html, f"text/html; charset={charset}") == "Да"


@pytest.mark.parametrize("incomplete_character", [b"", "я".encode()[:1]])
def test_utf_8_overrides_declarations_even_if_truncated(incomplete_character):
    html = f"<meta charset=windows-1251><p>{RUSSIAN}".encode() + incomplete_character
    assert parse_paragraph_text(html, "text/html; charset=koi8-r") == RUSSIAN


@pytest.mark.parametrize(("codec", "invalid_byte"), [("utf-8", b"\xa9"), ("shift_jis", b"\xff"), ("euc-jp", b"\xff")])
def test_invalid_byte_becomes_one_replacement_character(codec, invalid_byte):
    html = f"<meta charset={codec}><p>{JAPANESE}".encode(codec) + invalid_byte + JAPANESE.encode(codec)
    assert parse_paragraph_text(html) == f"{JAPANESE}\ufffd{JAPANESE}"


@pytest.mark.parametrize(
    "html", ["\ufeff<title>é</title>", codecs.BOM_UTF8 + "<title>é</title>".encode() + b"<!--\xff-->"]
)
def test_byte_order_mark_is_removed(html):
    assert parse_html(html).tree.text == "é"


def test_lone_surrogate_is_replaced():
    tree = parse_html("<p>a\ud800b").tree
    assert "".join(tree.strings).encode() == b"a?b"


def test_metered_parse_equals_unmetered_parse():
    paragraph = "<p title='é&amp;'>Köln &eacute;\r\n<b>😀</b><script>a<b</script><template>x</template><!-- c --></p>"
    metered_body = parse_html(paragraph * 3000).tree.select_one("body")
    unmetered_body = parse_html(paragraph).tree.select_one("body")
    assert metered_body.inner_html == unmetered_body.inner_html * 3000


def test_parse_html_rejects_image():
    with pytest.raises(UnusablePageError, match="binary_page"):
        parse_html(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08\x06\0\0\0" + bytes(500))
