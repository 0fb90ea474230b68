"""Every choice that shapes a model and its training, with defaults that work."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args, get_origin

from cmr_verify import InputError
from cmr_verify.toolkit import did_you_mean


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """What the training loop needs to know, whatever the model."""

    seed: int = 1
    epochs: int | None = None  # None: enough for about 1,000 steps, and from 5 to 50
    batch_size: int = 128
    learning_rate: float = 2e-3
    weight_decay: float = 0.01
    restore_best: bool = True
    device: Literal["auto", "cpu", "cuda"] = "auto"
    mixed_precision: Literal["no", "bf16", "fp16"] = "no"
    workers: int = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if get_origin(field.type) is Literal and value not in get_args(field.type):
                _refuse(field.name, "one of " + ", ".join(get_args(field.type)), value)
            if field.name in _BOUNDS and not (value is None and field.default is None):
                number = _number(field.name, value, whole=field.type in (int, int | None))
                object.__setattr__(self, field.name, number)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Settings from keywords, naming the nearest one where a keyword is unknown."""
        names = [field.name for field in fields(cls)]
        for unknown in sorted(values.keys() - set(names)):
            raise InputError(f"there is no setting {unknown!r}", did_you_mean(unknown, names))
        return cls(**values)


@dataclass(frozen=True, kw_only=True)
class Settings(Schedule):
    """The settings of a Concept-based Memory Reasoner. None means: choose it from the data."""

    rules: int | None = None
    start: Literal["cover", "random"] = "cover"
    selector: Literal["rules", "concepts", "embedding", "both"] = "concepts"
    hide: tuple[str, ...] = ()
    width: int = 100
    beta: float | None = None
    label_noise: float | None = None
    prototypes: bool | None = None
    inverse_frequency: bool = False
    predicted_concepts: bool = False
    task_weight: float = 1.0
    balance: Literal["auto", "full", "none"] = "auto"
    reset_every: int | None = None  # None: never
    cost: tuple[tuple[str, float], ...] = ()  # of a mistake on a row of a class; 1 for the others
    robust: float | None = None  # None: no training against bounds

    def __post_init__(self) -> None:
        super().__post_init__()
        names = (self.hide,) if isinstance(self.hide, str) else tuple(self.hide)
        object.__setattr__(self, "hide", names)
        object.__setattr__(self, "cost", _costs(self.cost))
        if self.hide and self.selector in ("embedding", "both"):
            raise InputError(
                "a concept cannot be hidden from a selector that reads an embedding",
                'select on "concepts"',
            )


OF_NETWORKS = (  # the settings that only training by gradient has a use for
    *("epochs", "batch_size", "learning_rate", "weight_decay", "restore_best", "mixed_precision"),
    *("start", "width", "beta", "label_noise", "prototypes", "inverse_frequency"),
    *("predicted_concepts", "task_weight", "reset_every", "robust"),
)
_ABOVE_ZERO = math.ulp(0.0)
_BOUNDS = {  # lowest allowed, first too high, in words
    "seed": (0, 2**32, "from 0 to 2^32 - 1"),
    "label_noise": (0, 1, "from 0 up to, but not, 1"),
    "rules": (0, 10_001, "from 0 to 10,000"),
    "shift": (0, 101, "from 0 to 100"),
    "learned_concepts": (1, 1001, "from 1 to 1,000"),
    **dict.fromkeys(["penalty", "reconstruction", "sparsity"], (0, math.inf, "from 0 up")),
    "width": (1, 10_001, "from 1 to 10,000"),
    **dict.fromkeys(["epochs", "batch_size", "reset_every"], (1, math.inf, "from 1 up")),
    **dict.fromkeys(["workers", "weight_decay", "robust"], (0, math.inf, "from 0 up")),
    **dict.fromkeys(["learning_rate", "beta", "task_weight"], (_ABOVE_ZERO, math.inf, "above 0")),
}


def _costs(given: Any) -> tuple[tuple[str, float], ...]:
    """From a mapping, pairs, or texts such as `bad=5`."""
    items = given.items() if isinstance(given, Mapping) else given
    costs = []
    for item in [items] if isinstance(items, str) else items:
        try:
            name, weight = item.rpartition("=")[::2] if isinstance(item, str) else item
            costs.append((str(name).strip(), float(weight)))
        except (TypeError, ValueError):
            _refuse("a cost", "written CLASS=WEIGHT", item)
        if not (costs[-1][0] and 1e-6 <= costs[-1][1] <= 1e6):
            _refuse("a cost", "a class and a weight from 1e-6 to 1e6", item)
    return tuple(costs)


def _number(name: str, value: Any, whole: bool) -> float:
    """A number within its bounds, as one of Python's own, which JSON can hold."""
    low, high, words = _BOUNDS[name]
    if not (isinstance(value, Integral if whole else Real) and low <= float(value) < high):
        _refuse(name, f"a {'whole ' * whole}number {words}", value)
    return int(value) if whole else float(value)


def _refuse(name: str, expected: str, value: object) -> None:
    raise InputError(f"{name} must be {expected}, not {value!r}")
