"""Formats figures as Markdown, and writes them between a page's markers."""

import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

from .terminal import number


def table(heading: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join("| " + " | ".join(cells) + " |" for cells in [heading, ["---"] * len(heading), *rows])


def paragraph(text: str, width: int = 120) -> str:
    return textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)


def bullets(lines: Iterable[str]) -> str:
    return "\n".join("- " + paragraph(line, 118).replace("\n", "\n  ") for line in lines)


def is_loss(value: float) -> bool:
    """Whether a ratio of speeds is printed as less than 1.00."""
    return round(value, 2) < 1


def ratio(value: float | None) -> str:
    """A loss is bold."""
    return f"**{number(value)}**" if value is not None and is_loss(value) else number(value)


def filled(page: Path, parts: dict[str, str]) -> str:
    """The page's text, with each part between its markers."""
    text = page.read_text()
    for name, content in parts.items():
        start, end = f"<!-- generated: {name} -->", "<!-- end -->"
        found = re.search(f"{start}.*?{end}", text, re.DOTALL)
        if found is None:
            raise SystemExit(f"{page} lacks the lines {start} and {end}; it is unchanged.")
        text = text.replace(found.group(), f"{start}\n{content}\n\n{end}")
    return text


def rewrite(pages: dict[Path, dict[str, str]]) -> None:
    """Writes all the pages or none."""
    texts = {page: filled(page, parts) for page, parts in pages.items()}
    for page, text in texts.items():
        page.write_text(text)
        print(f"Rewrote {page}")
