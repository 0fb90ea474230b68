"""What an audit found, and whether that breaks a limit."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from torch import Tensor

from cmr_model.research.audit.flips import Flip
from cmr_model.research.audit.settings import AuditSettings, require_limit

SEARCHES = ("continuous", "discrete", "noise")
CAVEAT = (
    "These estimates are lower bounds, never proofs: a longer search, or other inputs, "
    "may find less stable explanations."
)


@dataclass(frozen=True)
class Pair:
    """The input of `row`, one near it, and their explanations of `task`."""

    row: int
    task: str | None
    ratio: float
    distance: float
    inputs: tuple[Tensor, Tensor]  # in their own units
    explanations: tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Stability:
    """One method's worst pair around each input that has one, from each kind of search."""

    method: str
    search: str  # how the continuous estimate was made
    labels: Sequence[str] | None  # of an explanation's entries, unless it is shaped like the input
    continuous: tuple[Pair, ...]
    discrete: tuple[Pair, ...]
    noise: tuple[Pair, ...]
    within: tuple[Pair, ...]  # at most ε apart, from any of the three
    faithfulness: tuple[float, ...]

    @property
    def worst(self) -> Pair | None:
        """The pair of the largest ratio, among those at most ε apart."""
        return max(self.within, key=lambda pair: pair.ratio, default=None)


@dataclass(frozen=True)
class Audit:
    """Lower bounds on instability, around some inputs.

    Attributes:
        model: The kind of model that was audited.
        settings: What was measured, and how hard it was searched for.
        rows: The numbers of the rows whose inputs were searched around.
        features: A name for each number of an input.
        unit: The unit of every distance.
        epsilon: The radius of the continuous search.
        discrete_epsilon: The radius of the search among the data's other rows.
        methods: The least stable pairs that were found, for each method of explanation.
        flips: For a CMR, the nearest inputs that change a "concept", a "rule" or a "decision".
    """

    model: str
    settings: AuditSettings
    rows: tuple[int, ...]
    features: Sequence[str]
    unit: str
    epsilon: float
    discrete_epsilon: float
    methods: tuple[Stability, ...]
    flips: Mapping[str, tuple[Flip, ...]]

    def violations(self, max_lipschitz: float) -> dict[str, Pair]:
        """For each method that has one, a pair within ε whose ratio is above the limit."""
        require_limit(max_lipschitz)
        worst = {each.method: each.worst for each in self.methods}
        return {name: pair for name, pair in worst.items() if pair and pair.ratio > max_lipschitz}

    def verdict(self, max_lipschitz: float) -> Literal["violated", "unknown", "not refuted"]:
        """Never "holds". It is unknown where some method, or some input, went unmeasured."""
        if self.violations(max_lipschitz):
            return "violated"
        searched = [{pair.row for pair in each.continuous} for each in self.methods]
        return (
            "not refuted" if searched and all(s == set(self.rows) for s in searched) else "unknown"
        )

    def to_json(self, max_lipschitz: float | None = None) -> dict[str, Any]:
        """The report as JSON values."""
        verdict = None if max_lipschitz is None else self.verdict(max_lipschitz)
        return {
            "format": "cmr-audit",
            "version": 1,
            "ok": verdict in (None, "not refuted"),
            "verdict": verdict,
            "max_lipschitz": max_lipschitz,
            "caveat": CAVEAT,
            "model": self.model,
            "settings": asdict(self.settings),
            "rows": self.rows,
            "unit": self.unit,
            "epsilon": self.epsilon,
            "discrete_epsilon": self.discrete_epsilon,
            "methods": [
                {
                    "method": each.method,
                    "search": each.search,
                    "labels": each.labels,
                    **{name: spread(p.ratio for p in getattr(each, name)) for name in SEARCHES},
                    "faithfulness": spread(each.faithfulness),
                    "worst": _witness(each.worst),
                }
                for each in self.methods
            ],
            "flips": {
                kind: {
                    "distance": spread(flip.distance for flip in flips),
                    "nearest": _witness(nearest(flips)),
                }
                for kind, flips in self.flips.items()
            },
        }


def nearest(flips: Iterable[Flip]) -> Flip | None:
    """The flip that takes the least change."""
    return min(flips, key=lambda flip: flip.distance, default=None)


def spread(values: Iterable[float]) -> dict[str, float] | None:
    """How many figures there are, and their least, median and largest."""
    if not (found := sorted(values)):
        return None
    median = statistics.median(found)
    return {"count": len(found), "min": found[0], "median": median, "max": found[-1]}


def _witness(found: Pair | Flip | None) -> dict[str, Any] | None:
    if found is None:
        return None
    return {
        name: [part.tolist() for part in value] if name in ("inputs", "explanations") else value
        for name, value in vars(found).items()
    }
