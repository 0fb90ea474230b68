"""From trees over raw features to trees over concepts, and their rulebook.

A threshold becomes the cut that just those float64 values reach which the library sends right. A
set of categories becomes a test of their concepts. Where no concept of a categorical feature is
true, it has a value that the model does not know.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from cmr_verify import flags
from cmr_verify.errors import InputError, did_you_mean, some_of
from cmr_verify.rulebook.model import ClassSet, Group, Rule, Rulebook, Task, normal
from cmr_verify.rulebook.numbers import Cut, missing_name, value_name
from cmr_verify.trees import SOURCE_KEY
from cmr_verify.trees.ensemble import Ensemble, Floats, Output, Tree
from cmr_verify.trees.readers.foreign import Foreign, Reading
from cmr_verify.trees.selector import with_trees
from cmr_verify.trees.values import blank_name, category_text, cut_from

_NUMERICAL = 1  # Of treelite's node types.
_LESS, _LESS_OR_EQUAL = 2, 3  # Of its operators.
_TINY = float(np.float32(1e-35))  # LightGBM reads a number up to this size as zero.
_YES_OR_NO = (("0", "1"), ("-1", "1"), ("False", "True"))
_VOTE_UNIT = 2.0**-23
_FIELDS = (
    "node_type", "cleft", "cright", "split_index", "default_left", "threshold", "cmp", "leaf_value",
    "category_list", "category_list_begin", "category_list_end", "category_list_right_child",
)  # fmt: skip


class Feature(NamedTuple):
    """A number with its rising `cuts`, or a categorical feature with its `categories`.

    `missing` is the concept of a blank, or None if the model takes none.
    """

    name: str
    cuts: tuple[Cut, ...]
    categories: tuple[str, ...] | None
    missing: str | None

    @property
    def group(self) -> Group:
        """Its concepts."""
        if self.categories is None:
            names = tuple(cut.name(self.name) for cut in self.cuts)
            return Group(self.name, "ordered", names, self.missing)
        names = tuple(value_name(self.name, category) for category in self.categories)
        return Group(self.name, "at_most_one", (*names, *filter(None, [self.missing])))


class TreeModel(NamedTuple):
    """A classifier that has been read.

    `classes` are in the library's order. With two, the one task is true for the class `positive`.
    `rulebook` carries the `ensemble`, and its `save` writes both.
    """

    features: tuple[Feature, ...]
    classes: tuple[str, ...]
    positive: str | None
    ensemble: Ensemble
    rulebook: Rulebook


def convert(
    foreign: Foreign,
    target: str,
    positive: object,
    classes: Sequence[object] | None,
    categories: Mapping[str, Sequence[object]] | None,
) -> TreeModel:
    """The parameters are those of `cmr_verify.import_trees`."""
    header = foreign.model.get_header_accessor()
    scores = int(header.get_field("num_class")[0])
    labels = _labels(foreign, max(scores, 2), classes)
    chosen = _positive(labels, positive)
    nodes = [_nodes(foreign.model, tree) for tree in range(foreign.trees or foreign.model.num_tree)]
    splits = _Splits(foreign, nodes, categories)
    firsts = np.maximum(header.get_field("class_id"), 0).tolist()
    trees = [splits.tree(own, first) for own, first in zip(nodes, firsts, strict=False)]
    if len(trees) == 1 and foreign.link == "share":
        trees = [trees[0]._replace(values=_exact_votes(np.asarray(trees[0].values)))]
    tasks: tuple[Task, ...]
    if chosen is None:
        outputs = [Output(value_name(target, label)) for label in labels]
        tasks = tuple(Task(task, (Rule(1), Rule(2, never=True))) for task, _ in outputs)
    else:
        outputs = [Output(target, label == chosen) for label in labels]
        # On a tie, the first rule wins.
        ranked = outputs[::-1] if foreign.second_wins_ties else outputs
        rules = (Rule(1 if value else 2, never=not value) for _, value in ranked)
        tasks = (Task(target, tuple(rules)),)
    base = foreign.base or header.get_field("base_scores")[:scores]
    ensemble = Ensemble.of(
        trees, outputs[-scores:], base, foreign.link, foreign.scale, foreign.dtype
    )
    features = splits.features()
    groups = tuple(feature.group for feature in features)
    rulebook = Rulebook(
        tuple(concept for group in groups for concept in group.members),
        tasks,
        groups,
        metadata={SOURCE_KEY: foreign.library},
        classes=(ClassSet(target, tuple(task.name for task in tasks)),) if tasks[1:] else (),
    )
    return TreeModel(features, labels, chosen, ensemble, with_trees(rulebook, ensemble))


def _labels(foreign: Foreign, count: int, classes: Sequence[object] | None) -> tuple[str, ...]:
    own = range(count) if foreign.classes is None else foreign.classes
    if len(own) != count:
        raise InputError(f"it was fitted on {len(own)} class, so it decides nothing")
    labels = tuple(map(category_text, own if classes is None else classes))
    if isinstance(classes, str) or not len(labels) == len(set(labels)) == count:
        raise InputError(f"it has {count} classes, so give a list of {count} different names")
    return labels


def _positive(labels: tuple[str, ...], positive: object) -> str | None:
    """The class for which the one task of a model of two classes is true."""
    if len(labels) > 2:
        if positive is not None:
            raise InputError(f"it has {len(labels)} classes, each a task, and so no positive one")
        return None
    if positive is None and labels in _YES_OR_NO:
        return labels[1]
    if positive is None or category_text(positive) not in labels:
        hint = f"name it with {flags.positive}"
        raise InputError(f"for which of {' and '.join(labels)} is the target true?", hint)
    return category_text(positive)


def _nodes(model: Any, tree: int) -> dict[str, Any]:
    """The arrays of one tree. `values` is [nodes, width]."""
    accessor = model.get_tree_accessor(tree)
    nodes: dict[str, Any] = {name: accessor.get_field(name).tolist() for name in _FIELDS}
    nodes["values"] = np.array(nodes["leaf_value"], np.float64)[:, None]
    if len(votes := accessor.get_field("leaf_vector")):
        starts, leaves = accessor.get_field("leaf_vector_begin"), np.array(nodes["cleft"]) < 0
        width = len(votes) // leaves.sum()
        nodes["values"] = np.zeros((len(leaves), width))
        nodes["values"][leaves] = votes[starts[leaves, None].astype(np.intp) + np.arange(width)]
    return nodes


def _exact_votes(votes: Floats) -> Floats:
    """A lone tree's votes as float32 holds them, if they keep their order. Then ties are exact."""
    rounded: Floats = np.rint(votes / _VOTE_UNIT) * _VOTE_UNIT
    same_order = all(
        np.array_equal(votes > votes[:, [at]], rounded > rounded[:, [at]])
        for at in range(votes.shape[1])
    )
    return rounded if same_order else votes


class _Splits:
    """The features of a model, and the concepts that its splits test."""

    def __init__(
        self,
        foreign: Foreign,
        trees: Sequence[dict[str, Any]],
        given: Mapping[str, Sequence[object]] | None,
    ) -> None:
        self._foreign = foreign
        self._names = [normal(name) for name in foreign.features]
        if len(self._names) != foreign.model.num_feature:
            raise InputError("it does not have one name for each feature")
        self._columns = foreign.columns or range(len(self._names))
        self._cuts: dict[int, set[Cut]] = {}
        self._cut_above = cache(_cut_above)
        # The codes that need a name. Where an unknown one is read as a blank, all known ones do.
        used = {
            place: set(known if foreign.unknown_is_blank else ())
            for place, known in foreign.categories.items()
        }
        for nodes in trees:
            for node, place in self._inner(nodes):
                if (nodes["node_type"][node] == _NUMERICAL) == (place in used):
                    raise InputError(f"it reads {self._names[place]} as a number and as a category")
                # scikit-learn's splits also list a code for blanks, which no value ever gets.
                if place in used and not foreign.unknown_is_blank:
                    used[place].update(_codes(nodes, node))
        self._categories = self._named(used, given)
        self._blanks = {
            place: blank_name(name, set(self._categories.get(place, {}).values()))
            for place, name in enumerate(self._names)
            if foreign.takes_blanks
        }

    def features(self) -> tuple[Feature, ...]:
        """Once every tree has been made. A number that none reads gets a cut, to be a number."""
        found = []
        for place, name in enumerate(self._names):
            if place in self._categories:
                categories = tuple(self._categories[place].values())
                found.append(Feature(name, (), categories, self._blanks.get(place)))
            else:
                cuts = sorted(self._cuts.get(place) or [cut_from(math.ulp(0))])
                missing = missing_name(name) if place in self._blanks else None
                found.append(Feature(name, tuple(cuts), None, missing))
        return tuple(found)

    def tree(self, nodes: dict[str, Any], output: int) -> Tree:
        """One tree over concepts."""
        tests: list[list[str]] = [[] for _ in nodes["cleft"]]
        no, yes = list(nodes["cleft"]), list(nodes["cright"])
        for node, place in self._inner(nodes):
            blank_goes_right = not nodes["default_left"][node]
            if place in self._categories:
                listed, listed_go_right = (
                    _codes(nodes, node),
                    nodes["category_list_right_child"][node],
                )
                unknown_goes_right = not listed_go_right
                if self._foreign.unknown_is_blank:
                    unknown_goes_right = blank_goes_right
                tests[node] = [
                    value_name(self._names[place], category)
                    for code, category in self._categories[place].items()
                    if ((code in listed) == bool(listed_go_right)) != unknown_goes_right
                ]
                no_is_right = unknown_goes_right
            else:
                cut = self._cut_above(
                    nodes["threshold"][node], nodes["cmp"][node], self._foreign.reading
                )
                no_is_right = cut is True
                if isinstance(cut, Cut):
                    self._cuts.setdefault(place, set()).add(cut)
                    tests[node] = [cut.name(self._names[place])]
            if place in self._blanks and blank_goes_right != no_is_right:
                tests[node].append(self._blanks[place])
            if no_is_right:
                no[node], yes[node] = yes[node], no[node]
        return Tree(tests, no, yes, nodes["values"], output)

    def _inner(self, nodes: dict[str, Any]) -> Iterator[tuple[int, int]]:
        """Each node that is no leaf, with its feature."""
        for node, child in enumerate(nodes["cleft"]):
            if child >= 0:
                yield node, self._columns[nodes["split_index"][node]]

    def _named(
        self, used: Mapping[int, set[int]], given: Mapping[str, Sequence[object]] | None
    ) -> dict[int, dict[int, str]]:
        """The name of each code of each categorical feature. Without one, it is the code."""
        foreign = self._foreign
        if not isinstance(given, Mapping | None):
            raise InputError("categories must map features to lists of names")
        places = {self._names[place]: place for place in used}
        if foreign.unreadable_names and (given is None or places.keys() - given.keys()):
            raise InputError(
                f"the names of its categories are not known: {foreign.unreadable_names}",
                f"list them in the order of their codes with {flags.categories}, "
                f"for {some_of(places) or 'no feature, if you pass it codes'}",
            )
        known = {place: dict(own) for place, own in foreign.categories.items()}
        for name, listed in (given or {}).items():
            if name not in places:
                hint = did_you_mean(str(name), places) or f"those are: {some_of(places) or 'none'}"
                raise InputError(f'"{name}" is no categorical feature', hint)
            needed = max(used[places[name]], default=0) + 1
            if isinstance(listed, str) or not hasattr(listed, "__len__") or len(listed) < needed:
                raise InputError(f'"{name}" needs a list of at least {needed} categories')
            known[places[name]] = dict(enumerate(listed))
        return {
            place: {
                code: category_text(own.get(code, code))
                for code in sorted(own.keys() | used[place])
            }
            for place, own in known.items()
        }


def _codes(nodes: dict[str, Any], node: int) -> set[int]:
    start, stop = nodes["category_list_begin"][node], nodes["category_list_end"][node]
    return set(nodes["category_list"][start:stop])


def _cut_above(threshold: float, operator: int, reading: Reading) -> Cut | bool:
    """The cut from which a split sends numbers right. True if it sends all, and False if none."""
    if operator not in (_LESS, _LESS_OR_EQUAL) or math.isnan(threshold):
        raise InputError("a split is no comparison with a number")
    if math.isinf(threshold):
        return threshold < 0
    least = threshold if operator == _LESS else math.nextafter(threshold, math.inf)
    if reading == "float32":
        least = _least_narrowing_to(least)
    elif reading == "tiny is zero" and -_TINY < least <= _TINY:
        least = -_TINY if least <= 0 else math.nextafter(_TINY, math.inf)
    return least < 0 if math.isinf(least) else cut_from(least)


def _least_narrowing_to(least: float) -> float:
    """The least float64 that is still at least this number once it is narrowed to float32."""
    with np.errstate(over="ignore"):
        above = np.float32(least)
        if float(above) < least:
            above = np.nextafter(above, np.float32(np.inf))
        middle = (float(np.nextafter(above, np.float32(-np.inf))) + float(above)) / 2
        if math.isinf(middle) or np.float32(middle) == above:
            return middle
    return math.nextafter(middle, math.inf)
