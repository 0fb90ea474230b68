"""The choices of an audit. This file needs no torch, so the command can list them."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from cmr_verify import InputError
from cmr_verify.toolkit import did_you_mean

SENN_METHODS = ("relevances", "contributions")
CMR_METHODS = ("concepts",)
CAPTUM_METHODS = (
    "lime",
    "shap",
    "saliency",
    "input-x-gradient",
    "integrated-gradients",
    "occlusion",
    "lrp",
)
METHODS = (*SENN_METHODS, *CMR_METHODS, *CAPTUM_METHODS)


@dataclass(frozen=True, kw_only=True)
class AuditSettings:
    """What to measure, and how hard to search. Distances are in the model's scaled inputs."""

    methods: tuple[str, ...] = ()  # none: the model's own; "all": each one that suits it
    samples: int = 20
    epsilon: float | None = None  # None: 0.1 times the root of the number of features
    discrete_epsilon: float | None = None  # None: wide enough to give half the inputs a neighbour
    noise: float = 0.05
    calls: int | None = None  # None: as in the paper, 40 for LIME and 200 for the others
    black_box: bool = False
    seed: int = 1

    def __post_init__(self) -> None:
        names = [self.methods] if isinstance(self.methods, str) else self.methods
        object.__setattr__(self, "methods", tuple(dict.fromkeys(names)))
        for name in names:
            if name not in (*METHODS, "all"):
                hint = did_you_mean(name, METHODS) or f"they are {', '.join(METHODS)}"
                raise InputError(f'there is no method "{name}"', hint)
        for name, (kind, low, high) in _BOUNDS.items():
            value = getattr(self, name)
            if value is None and getattr(AuditSettings, name) is None:
                continue
            if not (isinstance(value, kind) and low <= float(value) <= high):  # type: ignore[arg-type]
                noun = "whole number" if kind is Integral else "number"
                number = f"a {noun} from {low:,.10g} to {high:,.10g}"
                raise InputError(f"{name} must be {number}, not {value!r}")

    def calls_of(self, method: str) -> int:
        """How often one search may ask the method for an explanation."""
        return self.calls or (40 if method == "lime" else 200)


def require_limit(limit: float) -> None:
    """Nothing exceeds NaN or infinity, so such a gate could never fail."""
    if not 0 <= limit < math.inf:
        raise InputError(f"the limit on the Lipschitz constant must be 0 or more, not {limit}")


_BOUNDS: dict[str, tuple[type, float, float]] = {
    "samples": (Integral, 1, 1e6),
    "calls": (Integral, 10, 1e4),
    "seed": (Integral, 0, 2**32 - 1),
    **dict.fromkeys(["epsilon", "discrete_epsilon", "noise"], (Real, 1e-3, 1e6)),
}
