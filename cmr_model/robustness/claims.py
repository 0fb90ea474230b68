"""What a requirement asks of one row's decisions, once the row's labels are put into it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmr_verify import Formula, Rulebook
from cmr_verify.toolkit import (
    FALSE,
    TRUE,
    Perception,
    Scope,
    conjunction,
    fold,
    literal,
    node,
    without_fires,
)


class Claim(NamedTuple):
    """`formula` is about decisions, and the true concepts whose labels are missing.

    `given` is what the other labels say of those. Unless it is `whole`, it can only be broken.
    """

    formula: Formula
    given: Formula = TRUE
    whole: bool = True


def of_requirement(
    formula: Formula,
    theory: Rulebook,
    perception: Perception,
    concepts: Sequence[str],
    labels: NDArray[np.float32],
) -> list[Claim]:
    """A claim for each row of labels of these concepts."""
    formula = without_fires(formula, theory)
    read = Scope([formula], theory).direct
    (true,) = perception.on_truth([formula], read)
    read = read.union(*(theory.group_of[name].members for name in read if name in theory.group_of))
    columns = [at for at, name in enumerate(concepts) if name in read]
    names = [perception.true_name[concepts[at]] for at in columns]
    kinds, kind_of = _distinct(labels[:, columns])
    claims = []
    for known in (_known(names, kind) for kind in kinds):
        given = TRUE if len(known) == len(read) else _all(known)
        claims.append(Claim(settled(true, known), given))
    return [claims[kind] for kind in kind_of]


def of_the_right_decision(tasks: Sequence[str], labels: NDArray[np.float32]) -> list[Claim]:
    """For each row, that every task has the value of its label."""
    kinds, kind_of = _distinct(labels)
    known = (_known(tasks, kind) for kind in kinds)
    claims = [Claim(_all(each), whole=len(each) == len(tasks)) for each in known]
    return [claims[kind] for kind in kind_of]


def settled(formula: Formula, values: Mapping[object, bool]) -> Formula:
    """With these values for names and for selections, by their labels, and constants folded."""

    def visit(part: Formula, args: list[Formula]) -> Formula:
        if not args:
            return (TRUE if values[part.label] else FALSE) if part.label in values else part
        true, open_ = args.count(TRUE), tuple(a for a in args if a is not TRUE and a is not FALSE)
        match part.op:
            case "not":
                return _negated(args[0])
            case "and":
                return FALSE if FALSE in args else conjunction(open_)
            case "or":
                return TRUE if true else node("or", open_) if open_ else FALSE
            case "implies":
                return visit(node("or"), [_negated(args[0]), args[1]])
            case "xor" | "iff":
                odd = node("xor", open_) if len(open_) > 1 else open_[0] if open_ else FALSE
                return _negated(odd) if (true + (part.op == "iff")) % 2 else odd
        bound = part.label - true
        least = 0 if part.op == "at_most" else max(bound, 0)
        most = len(open_) if part.op == "at_least" else min(bound, len(open_))
        if least > most:
            return FALSE
        return TRUE if (least, most) == (0, len(open_)) else node(part.op, open_, bound)

    return fold(formula, visit)


def _negated(formula: Formula) -> Formula:
    return FALSE if formula is TRUE else TRUE if formula is FALSE else ~formula


def _distinct(labels: NDArray[np.float32]) -> tuple[list[list[int]], list[int]]:
    """The distinct rows, with -1 for a missing label, and which of them each row is."""
    coded = np.nan_to_num(labels, nan=-1).astype(np.int8)
    kinds, kind_of = np.unique(coded, axis=0, return_inverse=True)
    return kinds.tolist(), kind_of.ravel().tolist()


def _known(names: Iterable[str], values: Iterable[int]) -> dict[object, bool]:
    return {name: value == 1 for name, value in zip(names, values, strict=True) if value >= 0}


def _all(known: Mapping[object, bool]) -> Formula:
    return conjunction(literal(str(name), value) for name, value in known.items())
