"""Every choice that shapes a model and its training, with defaults that work."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args, get_origin

import numpy as np

from cmr_model.core import flags
from cmr_model.core.arrays import Floats
from cmr_model.core.vocabulary import Vocabulary
from cmr_verify import InputError
from cmr_verify.toolkit import did_you_mean, normal, some_of

Costs = tuple[tuple[str, float], ...]


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """What the training loop needs to know, whatever the model.

    Args:
        seed: Fixes the split, the first weights and the order of examples.
        epochs: By default enough for about 1,000 steps, and from 5 to 50.
        batch_size: Examples a step, over all processes.
        learning_rate: At the peak of the cycle.
        weight_decay: Of AdamW.
        restore_best: End with the best validation epoch, rather than the last.
        device: "auto" is CUDA when there is one.
        mixed_precision: For the encoder, in training only.
        workers: Processes that load inputs from disk.
    """

    seed: int = 1
    epochs: int | None = None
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
        if unknown := sorted(values.keys() - set(names)):
            raise InputError(f"there is no setting {unknown[0]!r}", did_you_mean(unknown[0], names))
        return cls(**values)


@dataclass(frozen=True, kw_only=True)
class Settings(Schedule):
    """The settings of a model with rules, beside those of `Schedule`. None: choose from the data.

    Args:
        rules: The most rules to learn.
        start: Seed the rules from the labels, or at random as in the paper.
        selector: What the selector reads. With "rules" there is none, and priorities decide.
            With "trees" or "scores" it is a classifier. With "auto", training on the embeddings
            of texts or images chooses "concepts" or "both".
        hide: Concepts and groups to keep from both the rules and the selector.
        width: Of rule embeddings and hidden layers.
        beta: The weight of the task against the regulariser.
        label_noise: The chance that no rule explains a label.
        prototypes: Whether each rule states all that its examples share.
        inverse_frequency: Weigh the regulariser by how rare each concept is.
        predicted_concepts: Train the rules on predicted concepts, rather than on their labels.
        task_weight: The weight of the task loss against the concept loss.
        balance: How far rare classes are weighted up.
        reset_every: Start the selector afresh every so many epochs. None is never.
        cost: `{class: what a mistake on one of its rows costs}`; 1 for the others.
        robust: Train the encoder for proofs within this distance of an input. None is not to.
    """

    rules: int | None = None
    start: Literal["cover", "random"] = "cover"
    selector: Literal["rules", "trees", "scores", "concepts", "embedding", "both", "auto"] = (
        "concepts"
    )
    hide: tuple[str, ...] = ()
    width: int = 100
    beta: float | None = None
    label_noise: float | None = None
    prototypes: bool | None = None
    inverse_frequency: bool = False
    predicted_concepts: bool = False
    task_weight: float = 1.0
    balance: Literal["auto", "full", "none"] = "auto"
    reset_every: int | None = None
    cost: Costs = ()
    robust: float | None = None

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

    def require_use_for(self, given: Mapping[str, Any], has_encoder: bool = False) -> None:
        """Refuse a setting that was given, and that this kind of selector has no use for."""
        if self.selector not in _WITHOUT_A_NETWORK:
            return
        unused = [*OF_SELECTOR_NETWORKS, *(() if has_encoder else OF_GRADIENTS)]
        unused += ["rules", "balance"] * (self.selector != "rules")
        idle = [name for name in unused if given.get(name) is not None]
        idle += ["device"] * (given.get("device") == "cuda" and not has_encoder)
        if idle:
            option = flags.of_training(idle[0])
            owner = "a model that learns rules" if idle[0] in ("rules", "balance") else None
            fact = (
                f"{option('cuda') if idle[0] == 'device' else option} is for {owner or 'a network'}"
            )
            hint = f"leave it out, or train with {flags.selector('rules' if owner else 'concepts')}"
            raise InputError(f"{fact}, and {_WITHOUT_A_NETWORK[self.selector]}", hint)

    def mistake_costs(self, names: Vocabulary) -> Floats:
        """`[2, T]`: on a task's negative rows, and its positive ones. A class has the second."""
        places = {task: (1, at) for at, task in enumerate(names.tasks)}
        if not names.exclusive:
            places |= {f"!{task}": (0, at) for at, task in enumerate(names.tasks)}
        table = np.ones((2, len(names.tasks)))
        for name, weight in self.cost:
            if normal(name) not in places:
                raise InputError(
                    f'{flags.cost} names no class "{name}"', f"it takes {some_of(places)}"
                )
            table[places[normal(name)]] = weight
        return table


OF_GRADIENTS = (  # the settings that only training by gradient has a use for
    "epochs", "batch_size", "learning_rate", "weight_decay", "restore_best", "mixed_precision",
    "workers",
)  # fmt: skip
OF_SELECTOR_NETWORKS = (
    "start", "width", "beta", "label_noise", "prototypes", "inverse_frequency",
    "predicted_concepts", "task_weight", "reset_every", "robust",
)  # fmt: skip
_WITHOUT_A_NETWORK = {
    "rules": "a rule list is found by a search",
    "trees": "here trees decide",
    "scores": "here a classifier's scores decide",
}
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


def _costs(given: Any) -> Costs:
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
