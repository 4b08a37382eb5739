"""Build HTML in which all text is escaped unless it has the type `Html`."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import islice
from typing import Any

Rows = Sequence[Mapping[str, Any]]

_MAX_TABLE_ROWS = 100
_MAX_VALUE_LENGTH = 300


class Html(str):
    """Markup that is inserted without escaping."""


class Percentage(float):
    """A fraction that `format_value` shows as a percentage."""


def render_tag(name: str, *children: object, css_class: str = "") -> Html:
    """Return an HTML element.

    Args:
        name: The tag name.
        *children: The content. Each child is escaped unless it is `Html`.
        css_class: One class name, or "" for none.
    """
    content = "".join(child if isinstance(child, Html) else escape(str(child)) for child in children)
    attributes = f" class={css_class}" if css_class else ""
    return Html(f"<{name}{attributes}>{content}</{name}>")


def render_section(title: str, *panels: Html | None) -> Html:
    """Return a section with the heading `title` and those `panels` that are not None; without any, empty markup."""
    visible_panels = [panel for panel in panels if panel]
    if not visible_panels:
        return Html()
    return render_tag("section", render_tag("h2", title), render_tag("div", *visible_panels, css_class="panels"))


def render_panel(title: str, body: Html, caption: str = "", wide: bool = False) -> Html:
    """Return a figure.

    Args:
        title: The heading.
        body: A chart or a table.
        caption: The text below `body`.
        wide: Whether the figure spans all columns of the page.
    """
    css_class = "wide" if wide else ""
    return render_tag("figure", render_tag("h3", title), body, render_tag("figcaption", caption), css_class=css_class)


def render_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    """Return a table of at most `_MAX_TABLE_ROWS` rows.

    Args:
        header: The column titles.
        rows: The values. A column is right-aligned if its first value is a number.
    """
    visible_rows = list(islice(rows, _MAX_TABLE_ROWS))
    first_row = visible_rows[0] if visible_rows else header
    css_classes = ["number" if isinstance(value, int | float) else "" for value in first_row]
    head = _render_row("th", header, css_classes)
    body = [_render_row("td", map(format_value, row), css_classes) for row in visible_rows]
    return render_tag("div", render_tag("table", head, *body), css_class="scroll")


def format_value(value: object) -> str:
    """Return `value` as display text: numbers are rounded, long text is truncated, and None is a dash."""
    if value is None:
        return "–"
    if isinstance(value, Percentage):
        return f"{value:.1%}"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)[:_MAX_VALUE_LENGTH]
    if isinstance(value, int) or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.3g}"


def _render_row(tag_name: str, texts: Iterable[str], css_classes: Sequence[str]) -> Html:
    fields = [render_tag(tag_name, text, css_class=name) for text, name in zip(texts, css_classes, strict=True)]
    return render_tag("tr", *fields)
