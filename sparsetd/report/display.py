"""The layout of a summary, as text for a terminal and as HTML for a notebook."""

import html
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sparsetd.report import wording

Json = Mapping[str, Any]
Fact = tuple[str, str]
"""A heading and its text. The heading is empty where the one above goes on."""

_MAX_NAME_WIDTH = 50
_LINE_WIDTH = 100
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Summary:
    """The answer in sentences, the leading features, any warnings, and facts about the fit."""

    sentences: Sequence[str]
    facts: Sequence[Fact]
    features: Sequence[Json] = ()
    n_more_features: int = 0
    notes: Sequence[str] = ()

    def text(self) -> str:
        sections = [
            self.sentences,
            self._feature_lines(),
            note_lines(self.notes),
            [f"{heading:9}{text}" for heading, text in self.facts],
        ]
        paragraphs = ["\n".join(map(escape_control_characters, lines)) for lines in sections]
        return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)

    def html(self) -> str:
        parts = [_element("p", " ".join(self.sentences))]
        if self.features:
            heading, *rows = self._feature_rows()
            cells = [_row("th", heading), *(_row("td", row) for row in rows)]
            parts.append(f"<table>{''.join(cells)}</table>")
            parts += [_element("p", line) for line in self._remainder_lines()]
        parts += [_element("p", f"Note: {note}") for note in self.notes]
        parts.append(f"<table>{''.join(_row('td', fact) for fact in self.facts)}</table>")
        # Without these classes, a notebook would typeset whatever stands between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _feature_rows(self) -> Iterator[tuple[str, str, str]]:
        heading = "Feature" if self.features[0]["action"] is None else "Feature [action]"
        yield heading, "Weight", "Importance"
        for feature in self.features:
            title = wording.feature_title(feature)[:_MAX_NAME_WIDTH]
            yield title, f"{feature['weight']:.4g}", f"{feature['importance']:.3g}"

    def _feature_lines(self) -> Iterator[str]:
        if not self.features:
            return
        rows = list(self._feature_rows())
        width = max(len(title) for title, _, _ in rows)
        for title, weight, importance in rows:
            yield f"{title:{width}}  {weight:>10}  {importance:>10}"
        yield from self._remainder_lines()

    def _remainder_lines(self) -> Iterator[str]:
        if self.n_more_features:
            yield f"and {self.n_more_features:,} more"


def note_lines(notes: Sequence[str]) -> Iterator[str]:
    for note in notes:
        yield from textwrap.wrap(f"Note: {note}", width=_LINE_WIDTH, subsequent_indent="  ")


def escape_control_characters(text: str) -> str:
    """`text` made safe to print, since a name from a file must not steer the terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{html.escape(text)}</{tag}>"


def _row(tag: str, cells: Sequence[str]) -> str:
    return f"<tr>{''.join(_element(tag, cell) for cell in cells)}</tr>"
