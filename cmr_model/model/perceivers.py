"""Perceivers: from inputs to hard concepts that meet their groups, whatever is set by hand."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from cmr_model.core.arrays import Bools, Floats, Indices
from cmr_model.core.errors import NoDecisionError
from cmr_model.core.samples import Labelled, Samples, as_array, is_labelled
from cmr_model.core.vocabulary import Vocabulary
from cmr_verify import Group, InputError

CERTAIN = 40.0  # the logit of a concept that is given rather than predicted
_MANY = 1000  # rows, from which NumPy is quicker at one sum after the other
NOT_FINITE = (
    "the encoder gives NaN or infinity for an input, so nothing is decided",
    "look for NaN or huge inputs; in training, lower the learning rate",
)


class Perception(NamedTuple):
    """What a selector and the rules get to see of some rows."""

    rows: Indices  # their numbers
    concepts: Bools  # [N, C]
    probabilities: Floats  # [N, C], before any threshold; 0 or 1 where given or set
    embedding: Floats | None = None  # [N, E], for a selector that reads one
    scores: Floats | None = None  # [N, S]: a table's, and then the classifier's for each class

    def part(self, span: slice) -> "Perception":
        """Some of the rows."""
        arrays: list[Any] = [None if each is None else each[span] for each in self]
        return Perception(*arrays)


class Perceiver(ABC):
    """The part of a model that gives concepts. `shift` holds the logit of each one's threshold."""

    predicts: ClassVar[bool]  # False if the inputs are the concepts

    def __init__(self, vocabulary: Vocabulary, shift: Floats | None = None) -> None:
        self.vocabulary = vocabulary
        self.shift = np.zeros(len(vocabulary.concepts), np.float32) if shift is None else shift

    @abstractmethod
    def perceive(self, inputs: Any, set_concepts: Any = None) -> Perception:
        """The concepts of an array, a `Dataset` or labelled rows. See `RuleModel.predict`."""

    @abstractmethod
    def _as_labelled(self, data: Any) -> Labelled:
        """Rows from labelled rows or a `Dataset` of them, if the inputs are of the right kind."""

    def labelled(self, data: Any) -> Any:
        """Labelled rows, once their inputs and their labels are known to suit the model."""
        rows = self._as_labelled(data)
        for kind in ("concepts", "tasks"):
            found, named = getattr(rows, kind).shape[1], len(getattr(self.vocabulary, kind))
            if found != named:
                fact = f"the examples have {found} {kind}, but the vocabulary names {named}"
                raise InputError(fact)
        if rows.concepts is not rows.inputs:
            labels, numbers = np.asarray(rows.concepts), np.asarray(rows.rows)
            self._require_possible(labels, "the concept labels", numbers)
        return rows

    def decode(self, logits: Floats, known: Floats | None = None) -> tuple[Bools, Floats]:
        """The likeliest concepts that agree with `known`, and the probability of each.

        A group takes the outcome whose true concepts have the highest sum of logits, so nothing
        can break it. `known` has 0 or 1 where a value is set, and NaN elsewhere.
        """
        shifted = logits - self.shift
        concepts, chances = shifted > 0, 1 / (1 + np.exp(-logits.clip(-80, 80)))
        if known is not None:
            concepts = np.where(np.isnan(known), concepts, known == 1)
            chances = np.where(np.isnan(known), chances, known)
        for columns, outcomes in self.vocabulary.outcomes:
            scores, odds = shifted[:, columns] @ outcomes.T, logits[:, columns] @ outcomes.T
            if known is not None:
                clashing = _clashes(known[:, columns], outcomes)
                scores[clashing] = odds[clashing] = -np.inf
            concepts[:, columns] = outcomes[scores.argmax(1)]
            odds = np.exp(odds - odds.max(1, keepdims=True))
            chances[:, columns] = odds / odds.sum(1, keepdims=True) @ outcomes
        return concepts, chances

    def _known(self, values: Any, rows: Indices) -> Floats | None:
        """`set_concepts` as an array `[rows, concepts]`, with NaN where the prediction stands."""
        if values is None:
            return None
        names, shape = self.vocabulary, (len(rows), len(self.vocabulary.concepts))
        if isinstance(values, Mapping | pd.Series):
            known = np.full(shape, np.nan, np.float32)
            for name, value in values.items():
                if value not in (0, 1):
                    raise InputError(f'"{name}" can be set to True or False, not {value!r}')
                known[:, names.concept(str(name))] = float(value)
        else:
            known = as_array("concepts set", values).astype(np.float32)
        if known.shape != shape:
            raise InputError(f"set_concepts has shape {list(known.shape)}, not {list(shape)}")
        if len(odd := known[(known != 0) & (known != 1) & ~np.isnan(known)]):
            hint = "set it to 0 or 1, or leave it at NaN"
            raise InputError(f"a concept that is set is {odd[0]:g}", hint)
        for flag, thresholds in names.missing_flags().items():
            missing, reached = known[:, flag] == 1, (known[:, thresholds] == 1).any(1)
            if (missing & reached).any():
                fact = f'"{names.concepts[flag]}" is set, and so is one of its thresholds'
                raise InputError(fact)
            known[reached, flag] = 0
            known[np.ix_(missing, thresholds)] = 0
        self._require_possible(known, "the concepts set", rows)
        return known

    def _require_possible(self, known: Floats, what: str, rows: Indices) -> None:
        names = self.vocabulary
        for group, (columns, outcomes) in zip(names.groups, names.outcomes, strict=True):
            broken = np.asarray(_clashes(known[:, columns], outcomes).all(1))
            _refuse_broken(broken, what, rows, group)


class GroupSums(NamedTuple):
    """The groups as signed sums of concepts, each of which must be from its `least` up to 1."""

    columns: Indices  # the terms of all sums, one sum after the other
    signs: Floats
    starts: Indices  # of each sum among the terms
    least: Floats
    groups: list[Group]  # that each sum belongs to


class GivenConcepts(Perceiver):
    """The inputs are the concepts, as those of a plain table are."""

    predicts = False

    def perceive(self, inputs: Any, set_concepts: Any = None) -> Perception:
        if is_labelled(inputs):
            values, rows = as_array("inputs", inputs.inputs), np.asarray(inputs.rows)
        else:
            values = as_array("inputs", inputs)
            rows = np.arange(1, len(values) + 1)
        # The reader makes a column's concepts from one value, so they meet their group.
        is_compact = isinstance(inputs, Samples) and inputs.is_compact
        concepts: Any = values if is_compact else self._concepts(values, rows)
        if (known := self._known(set_concepts, rows)) is not None:
            concepts, _ = self.decode(np.where(concepts, CERTAIN, -CERTAIN), known)
        is_large = is_compact and len(rows) >= _MANY  # Then floats would take most of the time.
        chances: Any = concepts.view(np.uint8) if is_large else concepts.astype(np.float32)
        return Perception(rows, concepts, chances)

    def _as_labelled(self, data: Any) -> Labelled:
        rows: Labelled = data if is_labelled(data) else Samples.from_dataset(data)
        self._concepts(as_array("inputs", rows.inputs), np.asarray(rows.rows))
        return rows

    def _concepts(self, values: Floats, rows: Indices) -> Bools:
        """The inputs, if they are concepts that meet their groups: no proof is about others."""
        names = self.vocabulary.concepts
        if not len(values):
            raise InputError("there are no examples")
        if values.shape[1:] != (len(names),):
            raise InputError(f"without an encoder, each input must be the {len(names)} concepts")
        concepts: Bools = values == 1
        if np.count_nonzero(values) != np.count_nonzero(concepts):
            row, column = np.argwhere((values != 0) & ~concepts)[0]
            fact = f'row {rows[row]}: "{names[column]}" is {values[row, column]:g}, not 0 or 1'
            raise InputError(fact)
        columns, signs, starts, least, groups = self.sums
        if groups:
            terms = np.ascontiguousarray(concepts.T).view(np.int8)[columns]
            terms *= signs[:, None].astype(np.int8)
            if len(rows) < _MANY:
                sums = np.add.reduceat(terms, starts, dtype=np.int32)
            else:
                sums = np.array([each.sum(0, np.int32) for each in np.split(terms, starts[1:])])
            broken = (sums < least[:, None]) | (sums > 1)
            if broken.any():
                first = broken.any(1).argmax()
                _refuse_broken(broken[first], "the concepts", rows, groups[first])
        return concepts

    @cached_property
    def sums(self) -> GroupSums:
        """What the inputs must meet, in a size that grows no faster than the concepts."""
        sums: list[tuple[dict[str, int], Group]] = []
        for group in self.vocabulary.groups:
            if group.kind != "ordered":
                sums.append((dict.fromkeys(group.concepts, 1), group))
                continue
            sums += [({low: 1, high: -1}, group) for low, high in pairwise(group.concepts)]
            if group.missing:
                sums.append(({group.concepts[0]: 1, group.missing: 1}, group))
        return GroupSums(
            np.array([self.vocabulary.concept(name) for terms, _ in sums for name in terms], int),
            np.array([sign for terms, _ in sums for sign in terms.values()], np.float32),
            np.cumsum([0, *(len(terms) for terms, _ in sums)])[:-1],
            np.array([group.kind == "exactly_one" for _, group in sums], np.float32),
            [group for _, group in sums],
        )


class PredictedConcepts(Perceiver):
    """The concepts come from logits, such as an encoder's."""

    predicts = True

    @abstractmethod
    def encode(self, inputs: Any) -> tuple[Floats, Floats | None]:
        """Concept logits, and the embedding if the selector reads one."""

    def perceive(self, inputs: Any, set_concepts: Any = None) -> Perception:
        logits, embedding = self.encode(inputs)
        rows = np.asarray(inputs.rows) if is_labelled(inputs) else np.arange(1, len(logits) + 1)
        if odd := rows[~np.isfinite(logits).all(1)].tolist():
            cause, hint = NOT_FINITE
            raise NoDecisionError(f"row {odd[0]}: {cause}", hint, dict.fromkeys(odd, cause))
        return Perception(rows, *self.decode(logits, self._known(set_concepts, rows)), embedding)


def _clashes(known: Floats, outcomes: Floats) -> Bools:
    """`[rows, outcomes]`: where an outcome disagrees with a value that is known."""
    clashes: Bools = (known == 0) @ outcomes.T + (known == 1) @ (1 - outcomes.T) > 0
    return clashes


def _refuse_broken(broken: Bools, what: str, rows: Indices, group: Group) -> None:
    if broken.any():
        row = rows[broken][0]
        raise InputError(f'{what} of row {row} break the {group.kind} group "{group.name}"')
