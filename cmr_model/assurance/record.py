"""What only training knows, as a run keeps it: the split, the cost, and a plain classifier.

It holds counts, scores and hashes, and no row. It names the model that it was made of, so that its
figures are never shown as those of a later one.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from cmr_verify.toolkit import sha256

FORMAT, VERSION = "cmr-training", 1


class Part(NamedTuple):
    """The rows for training, validation or testing. `file` names those that the user gave."""

    rows: int
    how: Literal["rest", "drawn", "latest", "given", "recipe"]
    file: str | None = None
    sha256: str | None = None


class Split(NamedTuple):
    """How the rows of a file or a recipe were divided."""

    data: str
    parts: Mapping[str, Part]  # "train", and any "validation" and "test"
    learned_from: int  # of the training rows, where a search took only a sample
    seed: int
    time: str | None  # the column by which the latest rows were held out
    cluster: str | None  # the column whose rows stayed together in a draw


class Cost(NamedTuple):
    """The accuracy without the specification, and with it."""

    before: float
    after: float
    rows: int
    measured_on: str  # "held-out", "validation" or "training"


class Figures(NamedTuple):
    """Of one model, on the held-out rows."""

    accuracy: float
    auc: float | None
    log_loss: float


class Breaks(NamedTuple):
    """On how many of the `rows` that a requirement applies to each model breaks it.

    `theirs` is None where that cannot be measured, as under a `given`.
    """

    name: str
    rows: int
    ours: int
    theirs: int | None


class Comparison(NamedTuple):
    """The model beside the plain classifier of that `name`, on so many held-out `rows`."""

    name: str
    rows: int
    ours: Figures
    theirs: Figures
    margin: float  # two standard errors of the difference in accuracy
    breaks: tuple[Breaks, ...]


@dataclass(frozen=True)
class Training:
    """What is known of the training of a model as it is now.

    Attributes:
        status: "current" if the model is the one that training left. It may have been "edited" or
            "retrained" since, or its record may be "absent", "damaged" or of a "newer" version.
        split: That of the first training, if the record can be read.
        cost, comparison: Where they were measured, and only while the record is current.
    """

    status: Literal["current", "edited", "retrained", "absent", "damaged", "newer"]
    split: Split | None = None
    cost: Cost | None = None
    comparison: Comparison | None = None

    def to_json(self) -> dict[str, Any]:
        """As a report gives it."""
        return {name: _plain(value) for name, value in vars(self).items()}

    def stored(self, state: str, epochs: int) -> dict[str, Any]:
        """The manifest's entry, for the model with the hash `state` after so many `epochs`."""
        content = {"format": FORMAT, "version": VERSION, "state": state, "epochs": epochs}
        content |= {name: value for name, value in self.to_json().items() if name != "status"}
        return {**content, "sha256": _checksum(content)}


def recall(stored: Any, state: str, epochs: int) -> Training:
    """What a `stored` entry says of the model that has the hash `state` after so many `epochs`."""
    if stored is None:
        return Training("absent")
    try:
        if stored["version"] > VERSION:
            return Training("newer")
        if stored["sha256"] != _checksum({key: stored[key] for key in stored if key != "sha256"}):
            return Training("damaged")
        parts = {name: Part(**part) for name, part in stored["split"]["parts"].items()}
        split = Split(**{**stored["split"], "parts": parts})
        if stored["epochs"] != epochs:
            return Training("retrained", split)
        if stored["state"] != state:
            return Training("edited", split)
        cost, compared = stored["cost"], stored["comparison"]
        return Training("current", split, cost and Cost(**cost), compared and _comparison(compared))
    except (KeyError, TypeError, AttributeError):
        return Training("damaged")


def _comparison(stored: Mapping[str, Any]) -> Comparison:
    read: dict[str, Any] = {side: Figures(**stored[side]) for side in ("ours", "theirs")}
    read["breaks"] = tuple(Breaks(**each) for each in stored["breaks"])
    return Comparison(**{**stored, **read})


def _checksum(content: Mapping[str, Any]) -> str:
    return sha256(json.dumps(content, sort_keys=True))


def _plain(value: Any) -> Any:
    """With each named tuple as a JSON object."""
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, tuple) else value
