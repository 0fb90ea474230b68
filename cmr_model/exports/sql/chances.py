"""Each task's probability in SQL. `Guarding.probabilities` and `Selector.scores` are the twins."""

from collections.abc import Iterator, Sequence

from cmr_model.exports.sql.concepts import Concepts
from cmr_model.exports.sql.query import Query, Step, When, all_of, case, chained, greatest
from cmr_model.exports.sql.rules import Decisions, left_open
from cmr_model.exports.sql.scores import Scores
from cmr_model.model.classifiers import TINY, Classifier
from cmr_model.model.parts import Parts
from cmr_model.model.selectors import Odds, Priorities

_FAINTEST = 200  # as a logit below the highest. PostgreSQL stops where EXP underflows.
_LOGITS, _HIGHEST, _ODDS, _TOTAL, _WEIGHTS, _LEFT = range(6)  # the turns

Chances = dict[str, str]  # by task


def add_chances(
    query: Query, concepts: Concepts, parts: Parts, scores: Scores | None, decisions: Decisions
) -> tuple[Chances, Chances]:
    """The probabilities given that no guard is broken, and the estimates of the labels."""
    dialect, probabilities, estimates = query.dialect, Chances(), Chances()
    allowed, forced = left_open(query, concepts, parts.state.guarding, decisions.tasks)
    zero, one, tiny = map(dialect.double, (0, 1, TINY))
    for unit, chances in _estimates(query, concepts, parts, scores):
        estimates |= zip(unit, chances[-len(unit) :], strict=True)
        if len(unit) == 1:
            (task,) = unit
            lines = [When(forced[task], one), When(allowed[task], estimates[task])]
            probabilities[task] = case(lines, zero)
            continue
        weights = []
        for task in unit:
            weight = case([When(allowed[task], greatest(dialect, [estimates[task], tiny]))], zero)
            weights.append(query.define(Step.CHANCES, f"weight of {task}", weight, _WEIGHTS))
        left = greatest(dialect, [chained(" + ", weights), tiny])
        left = query.define(Step.CHANCES, "weight left", left, _LEFT)
        probabilities |= {
            task: f"{each} / {left}" for task, each in zip(unit, weights, strict=True)
        }
    return probabilities, estimates


def _estimates(
    query: Query, concepts: Concepts, parts: Parts, scores: Scores | None
) -> Iterator[tuple[Sequence[str], list[str]]]:
    """For each unit, its tasks and their chances. A lone task has those of no and of yes."""
    selector, double = parts.selector, query.dialect.double
    if isinstance(selector, Priorities):
        for unit, odds in selector.odds.items():
            yield unit, _softmax(query, _logits(query, concepts, odds, selector.concepts))
        return
    assert isinstance(selector, Classifier) and scores is not None
    for tasks, columns in selector.units:
        names = [selector.rulebook.tasks[at].name for at in tasks]
        if selector.scale is None:
            yield names, _shares(query, [f"{scores.values[at]} + {double(TINY)}" for at in columns])
            continue
        factor = f"{double(selector.scale)} * " * (selector.scale != 1)
        logits = [f"{factor}{scores.values[at]} - {double(selector.tilt[at])}" for at in columns]
        yield names, _softmax(query, logits)


def _logits(query: Query, concepts: Concepts, odds: Odds, names: Sequence[str]) -> list[str]:
    """Each less that of the first class, which spares its sum."""
    double, count, logits = query.dialect.double, len(odds.concepts), []
    bodies = [
        all_of(concepts.literal(names[at % len(names)], at < len(names)) for at in each)
        for each in odds.conjunctions
    ]
    for weights in (odds.weights[1:].astype(float) - odds.weights[0]).tolist():
        own = {names[at]: weight for at, weight in zip(odds.concepts, weights, strict=False)}
        lines = (When(each, double(w)) for each, w in zip(bodies, weights[count:-1], strict=True))
        terms = [double(weights[-1]), case(lines, double(0)), *concepts.weighted(own)]
        logits.append(chained("\n+ ", terms))
    return [double(0), *logits]


def _softmax(query: Query, logits: Sequence[str]) -> list[str]:
    dialect = query.dialect
    if len(logits) == 2:
        lead = query.define(Step.CHANCES, "logit", f"({logits[1]}) - ({logits[0]})", _LOGITS)
        limits = (
            When(f"{lead} > {_FAINTEST}", f"{_FAINTEST}"),
            When(f"{lead} < -{_FAINTEST}", f"-{_FAINTEST}"),
        )
        odds = query.define(Step.CHANCES, "odds", f"EXP({case(limits, lead)})", _HIGHEST)
        return [f"1 / (1 + {odds})", f"{odds} / (1 + {odds})"]
    logits = [query.define(Step.CHANCES, "logit", each, _LOGITS) for each in logits]
    highest = query.define(Step.CHANCES, "highest logit", greatest(dialect, logits), _HIGHEST)
    leads = (greatest(dialect, [f"{each} - {highest}", f"-{_FAINTEST}"]) for each in logits)
    return _shares(query, [f"EXP({each})" for each in leads])


def _shares(query: Query, odds: Sequence[str]) -> list[str]:
    odds = [query.define(Step.CHANCES, "odds", each, _ODDS) for each in odds]
    total = query.define(Step.CHANCES, "all odds", chained(" + ", odds), _TOTAL)
    return [f"{each} / {total}" for each in odds]
