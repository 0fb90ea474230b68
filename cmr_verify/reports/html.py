"""One HTML file that needs no network. Its template, style and script are in page/."""

from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from hashlib import sha256
from importlib.resources import files
from typing import Any, NamedTuple

from cmr_verify.checking.results import Counterexample, Report, Result, Witness
from cmr_verify.errors import harmless, some_of
from cmr_verify.language.rules import format_rule, format_veto, shown_literals, source_of
from cmr_verify.logic.scope import Scope
from cmr_verify.reports import outline
from cmr_verify.reports.clauses import fact_text, outcome_text
from cmr_verify.reports.counterexamples import Field, counterexample_parts
from cmr_verify.reports.listing import listings
from cmr_verify.reports.ranges import number_of
from cmr_verify.reports.selections import Narrator, Step
from cmr_verify.reports.templating import render_page
from cmr_verify.reports.words import counted, rule_text
from cmr_verify.rulebook.model import Rule
from cmr_verify.rulebook.names import format_name
from cmr_verify.rulebook.numbers import read_threshold

_MOST_LISTED = 24  # Literals of one rule.
_MOST_BLAMED = 12


class _Literal(NamedTuple):
    name: str
    value: bool
    unmet: bool  # By the witness.
    mentioned: bool  # By the instance.


class _Card(NamedTuple):
    """A rule as it stands beside a counterexample."""

    step: Step
    row: int  # In the grid.
    literals: list[_Literal]
    absent: list[str]  # Concepts and numbers that the instance mentions and the rule does not.
    columns: list[int]  # To put first in the grid.


class _Guard(NamedTuple):
    """A veto or a rule that was made for a statement."""

    title: str
    row: int  # In the grid.
    text: str


class _Section:
    """A report, and the views of it that the template asks for."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.rows = [
            (task.name, rule, is_veto)
            for task in report.theory.tasks
            for is_veto, rules in ((True, task.vetoes), (False, task.rules))
            for rule in rules
        ]
        self.row_of = {(y, rule.id, veto): row for row, (y, rule, veto) in enumerate(self.rows)}
        self.rules = sum(len(task.rules) for task in report.theory.tasks)
        self._names = Counter(result.name for result in report.results)
        self._made_for = defaultdict(list)
        for row, (_, rule, _) in enumerate(self.rows):
            for name in _sources(rule):
                self._made_for[name].append(row)

    def guards(self, result: Result) -> Iterator[_Guard]:
        """Those that name the statement."""
        if self._is_known_by_name(result):
            for row in self._made_for.get(_on_one_line(result.name), ()):
                task, rule, is_veto = self.rows[row]
                text = rule_text(task, rule, self.report.theory, is_veto)
                yield _Guard(_title(task, rule, is_veto), row, text)

    def anchors(self, book: int) -> dict[str, str]:
        """The id of each verdict that a guard may name, in the rulebook of that number."""
        numbered = enumerate(outline.by_urgency(self.report), 1)
        return {r.name: f"verdict-{book}-{n}" for n, r in numbered if self._is_known_by_name(r)}

    def _is_known_by_name(self, result: Result) -> bool:
        """A line's number may be that of another file."""
        is_own = self._names[result.name] == 1 and not outline.is_from_command(result)
        return is_own or not outline.is_unnamed(result)

    def decided(self, witness: Witness, result: Result) -> Iterator[str]:
        """Each task's value, with the rule or veto that its card would show."""
        if result.relation is not None and result.relation.op == "rules_ignore":
            return  # It is about the rules' conditions, whatever is decided.
        theory = self.report.theory.with_thresholds(witness.thresholds)
        narrator = Narrator(witness.decision, theory, set(theory.concepts))
        for step in narrator.steps(witness.tasks):
            rule = f"{'veto' if step.is_veto else 'rule'} {step.rule.id}"
            if witness.tasks[step.task]:
                yield f"{step.task} is true by {rule}"
            else:
                cause = {"vetoed": "applies", "enabled": "fires, but another class wins"}
                yield f"{step.task} is false: {rule} {cause.get(step.label, 'does not fire')}"

    def split(self, example: Counterexample) -> tuple[list[Field], list[_Card]]:
        """A counterexample's lines, and apart from them its rules."""
        parts = list(counterexample_parts(example, self.report))
        theory = self.report.theory
        mentioned = Scope([example.instance], theory).direct
        for added, _ in filter(None, map(read_threshold, mentioned - theory.position.keys())):
            mentioned.update(theory.numbers[added].cuts)
        cards = [self._card(part, mentioned) for part in parts if isinstance(part, Step)]
        return [part for part in parts if not isinstance(part, Step)], cards

    def _card(self, step: Step, mentioned: set[str]) -> _Card:
        theory, rule = self.report.theory, step.rule
        literals = [
            _Literal(name, value, step.values.get(name, value) != value, name in mentioned)
            for name, value in shown_literals(rule, theory.groups)
        ]
        literals.sort(key=lambda x: (x.name != step.blamed, not x.mentioned, not x.unmet))
        fired = step.label != "because" and not (rule.never or step.blamed or step.is_veto)
        unused = mentioned.intersection(theory.concepts).difference(*rule.literal_sets)
        for number in theory.numbers.values():  # A literal on one threshold bounds the others.
            if not number.cuts.keys().isdisjoint(rule.positive + rule.negative):
                unused.difference_update(number.members)
        absent = theory.in_order(unused) if fired else []
        first = [each.name for each in literals if each.mentioned or each.unmet] + absent
        columns = [theory.position[name] for name in first[:_MOST_BLAMED]]
        names = (whole.name if (whole := number_of(c, theory)) else c for c in absent)
        row = self.row_of[step.task, rule.id, step.is_veto]
        return _Card(step, row, literals, list(dict.fromkeys(names)), columns)

    def listing(self) -> Iterator[str]:
        """Each of the `rows`, for a reader without scripts."""
        for task, rule, is_veto in self.rows:
            uses = "" if (count := _uses(rule)) is None else f"  ({counted(count, 'use')})"
            exact = format_veto if is_veto else format_rule
            number = f"[{rule.id}] " * (not is_veto)
            yield number + exact(task, rule, self.report.theory.groups, _MOST_LISTED) + uses

    def grid(self) -> dict[str, Any]:
        """The rulebook for the script. Concepts and tasks are given by position."""
        theory = self.report.theory
        groups = [theory.group_of.get(concept) for concept in theory.concepts]
        return {
            "names": list(theory.position),
            "spellings": list(map(format_name, theory.position)),
            "concepts": len(theory.concepts),
            "groups": [group and group.name for group in groups],
            "rules": list(self._grid_rules()),
        }

    def _grid_rules(self) -> Iterator[dict[str, Any]]:
        theory = self.report.theory
        for task, rule, is_veto in self.rows:
            shown = {concept for concept, _ in shown_literals(rule, theory.groups)}
            yield {
                "task": theory.position[task],
                "id": str(rule.id),
                "uses": _uses(rule),
                "never": rule.never,
                "veto": is_veto,
                "priority": rule.priority and str(rule.priority),
                "sources": _sources(rule),
                "positive": [theory.position[c] for c in rule.positive],
                "negative": [theory.position[c] for c in rule.negative if c in shown],
                "implied": [theory.position[c] for c in rule.negative if c not in shown],
            }


def render(reports: Sequence[Report]) -> str:
    headline = outline.HEADLINES[outline.exit_status(reports)]
    sections = list(map(_Section, sorted(reports, key=outline.urgency)))
    return _page(headline=headline, summary=outline.totals(reports), sections=sections, stop=None)


def render_error(stop: outline.Stop) -> str:
    return _page(headline=outline.STOPPED, summary=outline.NO_VERDICT, sections=[], stop=stop)


def _title(task: str, rule: Rule, is_veto: bool) -> str:
    return f"{'veto' if is_veto else 'rule'} {rule.id} of {task}"


def _on_one_line(name: str) -> str:
    return " ".join(harmless(name).split())


def _sources(rule: Rule) -> list[str]:
    """The statement that a guard was made for, and any others that called for it too."""
    first, others = source_of(rule), rule.metadata.get("with")
    names = [first, *(others if isinstance(others, list) else ())] if first else []
    return [_on_one_line(name) for name in names if isinstance(name, str)]


def _uses(rule: Rule) -> int | None:
    uses = rule.metadata.get("uses")
    return uses if type(uses) is int and uses >= 0 else None


def _page(**content: object) -> str:
    folder = files("cmr_verify.reports") / "page"
    script = "\n".join((folder / name).read_text("ascii") for name in ("search.js", "script.js"))
    return render_page(
        __package__,
        "report.html",
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        fact_text=fact_text,
        outcome_text=outcome_text,
        listings=listings,
        some_of=some_of,
        source_of=source_of,
        uses=_uses,
        **content,
    )
