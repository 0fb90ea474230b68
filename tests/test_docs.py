"""The manual is true: its commands and its Python run, its files parse, and its links lead on."""

import json
import re
import tomllib

import pytest

from cmr_verify.language.parser import Parser
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.language.source import Source
from cmr_verify.language.tokens import split_statements
from tests.manual.following import InProcess, follow, matches, program
from tests.manual.pages import NOT_RUN, PAGES, ROOT, blocks, commands, name_of, prose

RUN = ("console", "sh", "python")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
every_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def code_of(page):
    return "".join(b.text for b in blocks(page) if b.language in RUN and not b.excuse)


def pages_with_code():
    for page in PAGES:
        if code := code_of(page):
            trains = re.search(r"cmr.model|sklearn|lightgbm|xgboost|torch|pytest", code)
            yield pytest.param(page, id=name_of(page), marks=[pytest.mark.slow] * bool(trains))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", list(pages_with_code()))
def test_a_page_can_be_followed(page, tmp_path, monkeypatch, require):
    if "cmr-verify simplify" in code_of(page):
        require("pyeda", module=True)
    monkeypatch.chdir(tmp_path)
    follow(page, InProcess())


def parse_properties(text):
    source = Source("<block>", text)
    for tokens in split_statements(source):
        Parser(source, tokens, {}).declaration()


def parse_yaml(text):
    pytest.importorskip("yaml").safe_load(text)


PARSERS = {
    "json": json.loads,
    "prop": parse_properties,
    "python": lambda text: compile(text, "<block>", "exec"),
    "rules": lambda text: parse_rulebook(text, imported=True),
    "toml": tomllib.loads,
    "yaml": parse_yaml,
}


def require_to_exist(line):
    """The command, the options and the extras that a line names."""
    for extras in re.findall(r"pip install [^`]*?\.\[(.*?)\]", line):
        assert set(extras.split(",")) <= set(PROJECT["optional-dependencies"]), line
    unquoted = re.sub(r"""'[^']*'|"[^"]*"|\s#.*""", "", line)
    for name, verb, rest in re.findall(
        r"(cmr[-_](?:verify|model)) ([a-z]+)(.*?)(?: \||&&|$)", unquoted
    ):
        command = program(name).get_command(None, verb)
        assert command is not None, line
        known = {"--help", *(each for p in command.params for each in p.opts + p.secondary_opts)}
        assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", rest)) <= known, line


@every_page
def test_blocks_are_well_formed(page):
    assert "```" not in prose(page)
    assert not re.search(r"(?m)^\n {4}\S.*", prose(page)), "an indented block is never run"
    for block in blocks(page):
        assert block.language in {*RUN, *PARSERS, "csv", "sql", "text"}, block.place
        if block.language in PARSERS:
            PARSERS[block.language](block.text)
        elif block.excuse or block.language == "text":
            for line, _ in commands(block):
                require_to_exist(line)


@every_page
def test_commands_in_the_prose_exist(page):
    for code in re.findall(r"`([^`\n]+)`", prose(page)):
        require_to_exist(code)


def test_every_excuse_is_still_needed():
    used = {(name_of(page), block.excuse) for page in PAGES for block in blocks(page)}
    assert {(name, part) for name in NOT_RUN for part in NOT_RUN[name]} <= used


@pytest.mark.parametrize(
    "line", ["cmr-verify chock a", "cmr-verify check a --no-such", 'pip install ".[tablets]"']
)
def test_a_name_that_does_not_exist_is_noticed(line):
    with pytest.raises(AssertionError):
        require_to_exist(line)


def test_only_dots_stand_for_other_output():
    assert matches("a\n...\nd ...%\n", "a\nb\nc\nd 12%\n")
    assert not matches("a\nd\n", "a\nb\nd\n")
    assert not matches("...\nb\n", "ab\n")
    assert not matches("a ...\n", "a b\nc\n")


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.M)
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in anchors, f"{path}#{anchor}"
