"""Sets, compiled into functions of a binding."""

import glob
import re
from collections.abc import Callable, Sequence
from fnmatch import translate
from typing import Any, TypeVar

from cmr_verify.errors import InputError, did_you_mean
from cmr_verify.language.source import Source
from cmr_verify.language.syntax import Call, Listing, Node, Range, Word
from cmr_verify.language.terms import Binding, Compiled, Terms, Value
from cmr_verify.language.vocabulary import Names

T = TypeVar("T")


def is_set(node: Node) -> bool:
    """Whether an item of a count is a set of names rather than a formula."""
    if isinstance(node, Call):
        return node.name in ("concepts", "tasks", "group", "rules")
    return isinstance(node, Listing) or (isinstance(node, Word) and node.is_pattern)


def size(values: Sequence[Value]) -> int:
    """`len`, for ranges beyond what `len` takes."""
    return max(0, values.stop - values.start) if isinstance(values, range) else len(values)


class Sets(Terms):
    """Compiles the sets of one statement."""

    def __init__(self, source: Source, vocabulary: Names) -> None:
        super().__init__(source)
        self.vocabulary = vocabulary
        self.with_missing = (
            False  # Whether a group that is compiled now has its blank and its codes.
        )

    def look_up(self, at: int, find: Callable[..., T], *key: Any) -> T:
        """Ask the vocabulary, and give any error its place."""
        try:
            return find(*key)
        except InputError as error:
            raise self.source.error(at, error.message, error.hint or "") from None

    def members(self, node: Node) -> Compiled[Sequence[Value]]:
        """The values of a set, in order."""
        if isinstance(node, Range):
            return self._range(node)
        if isinstance(node, Listing):
            return self._listing(node)
        if isinstance(node, Word) and node.is_pattern:
            return self._pattern(node, None)
        if isinstance(node, Call):
            return self._call(node)
        raise self.source.error(
            node.at,
            "expected a set",
            'a set is 0..9, [a, b], concepts, tasks, group(NAME), rules(TASK) or a "pattern*"',
        )

    def _range(self, node: Range) -> Compiled[range]:
        low, high = self.memo(self.integer, node.low), self.memo(self.integer, node.high)
        if not low.slots and not high.slots and low(()) > high(()):
            hint = f"write {high(())}..{low(())}"
            raise self.source.error(node.at, "this range runs backward, and is empty", hint)
        return lambda binding: range(low(binding), high(binding) + 1)

    def _listing(self, node: Listing) -> Compiled[Sequence[Value]]:
        names, others = node.words, node.items
        if any(variable.name in names for variable in self.reach):
            names, others = [], (*(Word(node.at, (name,), True) for name in names), *others)
        items = [self._listed(item) for item in others]
        return lambda binding: [*names, *(value for item in items for value in item(binding))]

    def _listed(self, item: Node) -> Compiled[Sequence[Value]]:
        if is_set(item):
            return self.members(item)
        value = self.value(item)
        return lambda binding: (value(binding),)

    def _call(self, node: Call) -> Compiled[Sequence[Value]]:
        vocabulary, rulebook = self.vocabulary, self.vocabulary.rulebook
        if not node.arguments:
            names = rulebook.concepts if node.name == "concepts" else list(rulebook.task_by_name)
            return lambda _: names
        argument = node.arguments[0]
        if node.name in ("concepts", "tasks"):
            if not isinstance(argument, Word) or argument.bare:
                hint = f'write {node.name}("pattern*")'
                raise self.source.error(argument.at, "expected a quoted pattern", hint)
            return self._pattern(argument, node.name)
        name, at = self.name(argument), argument.at
        with_missing = self.with_missing

        def members(binding: Binding) -> Sequence[Value]:
            group = self.look_up(at, vocabulary.group, name(binding))
            if not with_missing:
                return group.concepts
            return [*group.members, *vocabulary.codes(group.name).values()]

        if node.name == "group":
            return members
        return lambda binding: list(self.look_up(at, vocabulary.task, name(binding)).rule_by_id)

    def _pattern(self, word: Word, among: str | None) -> Compiled[Sequence[Value]]:
        rulebook = self.vocabulary.rulebook
        stretches: list[list[str | Node]] = [[]]
        for piece in word.pieces:
            if piece is None:
                stretches.append([])
            else:
                stretches[-1].append(piece)
        texts = [self.text(stretch) for stretch in stretches]

        def compute(binding: Binding) -> Sequence[Value]:
            literal = [text(binding) for text in texts]
            shown = "*".join(literal)
            matches = re.compile(translate("*".join(map(glob.escape, literal)))).match
            concepts = [] if among == "tasks" else list(filter(matches, rulebook.concepts))
            tasks = [] if among == "concepts" else list(filter(matches, rulebook.task_by_name))
            if concepts and tasks:
                raise self.source.error(
                    word.at,
                    f'the pattern "{shown}" matches both concepts ({concepts[0]}) '
                    f"and tasks ({tasks[0]})",
                    f'write concepts("{shown}") or tasks("{shown}")',
                )
            if not concepts and not tasks:
                raise self.source.error(
                    word.at,
                    f'the pattern "{shown}" matches nothing' + (f" among {among}" if among else ""),
                    did_you_mean(shown, rulebook.position) or "patterns are case-sensitive",
                )
            return concepts or tasks

        return compute
