"""Reads the counterexamples back out of each kind of report, as a person would."""

import json
import operator
import re
from html import unescape
from urllib.parse import unquote
from xml.etree.ElementTree import fromstring

from cmr_verify.reports import github
from cmr_verify.reports.formats import render

READABLE = ("text", "markdown", "junit", "sarif", "github", "html")
_INPUTS = ("input", "such as", "both", "first", "second")
_SAYS_NO = r"(\w+) is false: .*"  # by a rule that never fires, whose id the text leaves out
_SIGNS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
}


def counterexamples(form, report):
    """For each violated statement: what is said of the inputs, and of each rule that acted.

    A rule is given as its input ("first", "second" or None), kind, task, id and outcome.
    """
    if form == "html":
        blocks = re.findall(
            r'(?s)"result violated.*?<b>(.*?)</b>(.*?)\n  </details>', render(form, [report])
        )
        return {name: _from_page(block) for name, block in blocks}
    return {name: _from_lines(text) for name, text in _blocks(form, report)}


def _blocks(form, report):
    if form == "github":
        messages = [unquote(each.split("::", 2)[2]) for each in github.annotations([report])]
        text = None
    else:
        text = render(form, [report])
    if form == "text":
        return re.findall(r"(?ms)^VIOLATED +(\S+).*?\n(.*?)\n\n", text)
    if form == "markdown":
        return re.findall(r"(?s)#### `(\w+)`: violated\n\n```text\n(.*?)\n```", text)
    if form == "junit":
        messages = [each.text for each in fromstring(text).iter("failure")]
    if form == "sarif":
        messages = [each["message"]["text"] for each in json.loads(text)["runs"][0]["results"]]
    found = (re.match(r"(?s)property (\S+) is violated\n\n(.*?)\n\n", each) for each in messages)
    return [match.groups() for match in found if match]


def _from_lines(text):
    inputs, rules, side = {}, [], None
    lines = [line.strip() for line in text.splitlines()]
    for line, after in zip(lines, [*lines[1:], ""], strict=True):
        label, said = line[:10].strip(), line[10:]
        if label in _INPUTS:
            inputs[label] = said
            side = label if label in ("first", "second") else None
        elif no := re.search(_SAYS_NO, line):
            rules.append((side, "rule", no[1], None, no[0]))
        elif rule := re.search(r"(veto )?\[(\d+)\] (?:never )?(\w+) (when|in any case)", line):
            kind = "veto" if rule[1] else "rule"
            rules.append((None if label == "because" else side, kind, rule[3], int(rule[2]), after))
    return inputs, rules


def _from_page(block):
    listed = re.findall(r'<dd class="([a-z ]+)"><div>(.*?)</div>', block)
    cards = re.findall(
        r'(?s)"caption">(.*?):.*?>(rule|veto) (\d+) of (\w+)</a>.*?"outcome">(.*?)</p>', block
    )
    rules = [
        (
            next((s for s in ("first", "second") if s in caption), None),
            kind,
            task,
            None if re.match(_SAYS_NO, said) else int(n),
            unescape(said),
        )
        for caption, kind, n, task, said in cards
    ]
    return {label: unescape(said) for label, said in listed if label in _INPUTS}, rules


def fits(said, true, age):
    """Whether an input fits some lines. `age` is the number that gave the true thresholds."""
    text = ", ".join(re.sub(r"  \(.*", "", line) for line in said)
    facts = [fact for fact in text.split(", ") if fact != "any" and not fact.startswith("no ")]
    named = {_name(fact) for fact in facts}
    if any(re.search(r"(^| )age ", fact) for fact in facts):
        named |= {concept for concept in true if concept.startswith("age")}
    closed = any(re.search("are false|concept is true", line) for line in said)
    return (true <= named or not closed) and all(is_so(fact, true, age) for fact in facts)


def _name(fact):
    """The concept that a fact such as `not red` or `not "age>=25"` is about."""
    return fact.removeprefix("not ").strip('"')


def is_so(fact, true, age):
    """Whether a literal or a range is true of an input."""
    if " " not in fact or fact.startswith("not "):
        return (_name(fact) in true) != fact.startswith("not ")
    if fact == "age is not missing":
        return "age=missing" not in true
    if fact.endswith(" missing") and age is None:
        return True
    if age is None or "age=missing" in true or fact == "age is missing":
        return False
    words = fact.removesuffix(" or missing").split()
    values = [age if word == "age" else float(word) for word in words[::2]]
    return all(_SIGNS[sign](*values[i : i + 2]) for i, sign in enumerate(words[1::2]))
