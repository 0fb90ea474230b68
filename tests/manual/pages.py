"""The manual's pages, and the fenced blocks in them."""

import re
import shlex
import tomllib
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
NOT_RUN = tomllib.loads(Path(__file__).with_name("not_run.toml").read_text("utf-8"))
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.M | re.S)


class Block(NamedTuple):
    place: str  # page:line
    language: str
    text: str
    file: str | None  # The line before it ends in: as `FILE`:
    is_output: bool  # The line before it ends in: prints:
    excuse: str | None  # Its key in not_run.toml


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    whole, excuses = page.read_text("utf-8"), NOT_RUN.get(name_of(page), {})
    for found in FENCED.finditer(whole):
        indent, language, text = found.groups()
        before = whole[: found.start()]
        saved = re.search(r"\bas\s`([\w./-]+)`:\s*\Z", before[-200:])
        line = before.count("\n") + 1
        yield Block(
            f"{name_of(page)}:{line}",
            language,
            re.sub(f"(?m)^{indent}", "", text),
            saved and saved[1],
            before.rstrip().endswith("prints:"),
            next((part for part in excuses if part in text), None),
        )


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def commands(block):
    """Each command of a block, with the output that a session shows for it."""
    text = re.sub(r"\s*\\\n\s*", " ", block.text)
    if block.language == "console":
        before, *runs = re.split(r"(?m)^\$ ", text)
        assert not before, f"{block.place}: a session starts with '$ '"
        return [tuple(run.split("\n", 1)) for run in runs]
    lines = [line.strip() for line in text.splitlines()]
    if block.language == "sh":
        return [(line, None) for line in lines if shlex.split(line, comments=True)]
    return [(line, None) for line in lines if re.match(r"cmr-(verify|model) [a-z]", line)]
