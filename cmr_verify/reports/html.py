"""One HTML file that needs no network. Its template, style and script are in page/."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from hashlib import sha256
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from cmr_verify._version import __version__
from cmr_verify.checking.results import Counterexample, Report, Witness
from cmr_verify.errors import harmless, some_of
from cmr_verify.language.rules import shown_literals
from cmr_verify.logic.printing import format_literal, format_name
from cmr_verify.logic.scope import Scope
from cmr_verify.reports import outline
from cmr_verify.reports.counterexamples import Field, counterexample_fields
from cmr_verify.reports.words import brief, counted, rule_text
from cmr_verify.rulebook.model import Rule


class _Literal(NamedTuple):
    text: str
    unmet: bool  # By the witness.
    mentioned: bool  # By the instance.


class _Card(NamedTuple):
    """A rule as it stands beside a counterexample."""

    label: str
    row: int  # In the grid.
    task: str
    rule: Rule
    literals: list[_Literal]
    absent: list[str]  # Concepts that the instance mentions and the rule does not.
    outcome: str


class _Section:
    """A report, and the views of it that the template asks for."""

    def __init__(self, report: Report) -> None:
        self.report = report
        theory = report.theory
        self.rows = [(task.name, rule) for task in theory.tasks for rule in task.rules]
        self.row_of = {rule_text(*row, theory): number for number, row in enumerate(self.rows)}

    def split(self, example: Counterexample) -> tuple[list[Field], list[_Card]]:
        """A counterexample's lines, with each rule and the line after it taken out as a card."""
        fields: list[Field] = []
        cards = []
        for label, said in counterexample_fields(example, self.report):
            lines = list(said)
            if example.witness and lines[1:] and lines[-2] in self.row_of:
                *lines, rule, outcome = lines
                witness = example.witness.other if label == "second" else example.witness
                cards.append(self._card(label, self.row_of[rule], outcome, example, witness))
            if lines:
                fields.append((label, lines))
        return fields, cards

    def _card(
        self, label: str, row: int, outcome: str, example: Counterexample, on: Witness | None
    ) -> _Card:
        theory, (task, rule) = self.report.theory, self.rows[row]
        mentioned = Scope([example.instance], theory).direct
        true = set(on.concepts) if on and label != "because" else None  # That is about both inputs.
        literals = [
            _Literal(format_literal(c, v), true is not None and (c in true) != v, c in mentioned)
            for c, v in shown_literals(rule, theory.groups)
        ]
        literals.sort(key=lambda each: (not each.mentioned, not each.unmet))  # Few are shown.
        fired = true is not None and rule.fires(true)
        absent = theory.in_order(mentioned.difference(*rule.literal_sets)) if fired else []
        return _Card(label, row, task, rule, literals, absent, outcome.strip())

    def grid(self) -> dict[str, Any]:
        """The rulebook for the script. Concepts are given by position."""
        theory = self.report.theory
        groups = [theory.group_of.get(concept) for concept in theory.concepts]
        return {
            "concepts": theory.concepts,
            "spellings": [format_name(concept) for concept in theory.concepts],
            "groups": [group and group.name for group in groups],
            "rules": list(self._grid_rules()),
        }

    def _grid_rules(self) -> Iterator[dict[str, Any]]:
        theory = self.report.theory
        for task, rule in self.rows:
            shown = {concept for concept, _ in shown_literals(rule, theory.groups)}
            yield {
                "task": task,
                "id": str(rule.id),
                "uses": _uses(rule),
                "never": rule.never,
                "positive": [theory.position[c] for c in rule.positive],
                "negative": [theory.position[c] for c in rule.negative if c in shown],
                "implied": [theory.position[c] for c in rule.negative if c not in shown],
            }


def render(reports: Sequence[Report]) -> str:
    headline = outline.HEADLINES[outline.exit_status(reports)]
    sections = list(map(_Section, reports))
    return _page(headline=headline, summary=outline.totals(reports), sections=sections, error="")


def render_error(error: str) -> str:
    return _page(headline=outline.STOPPED, summary=outline.NO_VERDICT, sections=[], error=error)


def _uses(rule: Rule) -> int | None:
    uses = rule.metadata.get("uses")
    return uses if type(uses) is int and uses >= 0 else None


def _page(**content: object) -> str:
    environment = Environment(
        loader=PackageLoader("cmr_verify.reports", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["name"] = format_name
    environment.globals.update(
        outline=outline, brief=brief, counted=counted, some_of=some_of, uses=_uses
    )
    folder = files("cmr_verify.reports") / "page"
    style, script = ((folder / name).read_text("ascii") for name in ("style.css", "script.js"))
    page = environment.get_template("report.html").render(
        version=__version__,
        style=style,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        **content,
    )
    return harmless(page).encode("ascii", "xmlcharrefreplace").decode() + "\n"
