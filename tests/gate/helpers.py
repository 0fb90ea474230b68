"""Inputs that bring out all that a report can hold, and readers that are not ours."""

import json
from html.parser import HTMLParser

import junitparser
from markdown_it import MarkdownIt

from cmr_verify import Rule, Rulebook, Task
from cmr_verify.rulebook.names import format_name

NAMES = [
    "</script>", "[red]", "a|b", "=1+1", "::error", "##[error]x", "<img src=x onerror=alert(1)>",
    "```", "[a](b)", "]]>", "größe", "%0A", "@all", "<!--", "&amp;",
]  # fmt: skip
HOSTILE = Rulebook(
    NAMES, [Task(f"{name}?", [Rule(1, [name], metadata={"uses": name})]) for name in NAMES]
)
HOSTILE_PROP = "".join(
    f"## {name}\nproperty {format_name(name)}: {format_name(name + '?')} -> !{format_name(name)}\n"
    for name in NAMES
)

RICH_PROP = """\
assume spare: red | !red
## Apples are round.
property proved: apple -> round
property twice: for_sale -> red
property by_selector: red & round -> apple
property empty: red & green -> apple
property pair: independent(for_sale, bruised)
property ignored: rules_ignore(for_sale, bruised)
cover impossible: apple & yellow
cover possible: forall y in tasks: y
"""
RICH_TRACE = """\
concept:red,concept:green,concept:yellow,concept:round,concept:bruised
0,1,0,1,0
1,0,0,1,1
"""
RICH = ["rich.prop", "--explain", "--counterexamples", "2", "--data", "trace.csv"]


class Page(HTMLParser):
    """The tags of some HTML, and its text outside styles and scripts."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.cdata_elem is None:
            self.text += data


def markdown_page(text):
    return Page(MarkdownIt().enable(["table", "strikethrough"]).render(text))


def junit_cases(text):
    return [case for suite in junitparser.JUnitXml.fromstring(text.encode()) for case in suite]


def words(form, text):
    """What a reader of this format gets to see, with single spaces."""
    if form in ("html", "markdown"):
        text = (Page if form == "html" else markdown_page)(text).text
    elif form == "junit":
        text = " ".join(junitparser.JUnitXml.fromstring(text.encode())._elem.itertext())
    elif form in ("json", "sarif"):
        text = " ".join(_strings(json.loads(text)))
    return " ".join(text.split())


def _strings(value):
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
    else:
        yield str(value)


def looks_green(form, text):
    """Whether the usual reader of this format takes it for a pass."""
    if form == "json":
        return json.loads(text)["ok"]
    if form == "junit":
        return not any(
            isinstance(each, junitparser.Failure | junitparser.Error)
            for case in junit_cases(text)
            for each in case.result
        )
    if form == "sarif":
        (run,) = json.loads(text)["runs"]
        return all(result["level"] != "error" for result in run["results"])
    said = words(form, text)
    return "PASSED" in said and "FAILED" not in said
