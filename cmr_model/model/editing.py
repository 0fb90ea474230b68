"""The edits of a model's rules, by the names and texts that a user gives."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

from cmr_model.core import flags
from cmr_model.core.errors import note
from cmr_model.core.samples import Labelled
from cmr_model.core.vocabulary import names_of
from cmr_model.model import rulebooks
from cmr_model.model.base import Model
from cmr_model.model.enforcing import by_frequency
from cmr_model.model.state import LITERAL_ROLES, ROLES, Ban, RuleState
from cmr_verify import InputError, Rule, Rulebook
from cmr_verify.toolkit import (
    PathLike,
    Specification,
    TypedRule,
    column_of,
    conjunctions,
    parse_rule,
    some_of,
)


class Editable(Model):
    """Each edit makes a new `RuleState`. One that is refused changes nothing."""

    specification: Specification | None

    @property
    @abstractmethod
    def state(self) -> RuleState:
        """The rules as they are now, with their bans. It needs no training."""

    @abstractmethod
    def _take(self, state: RuleState) -> None:
        """Have these rules from now on, or raise."""

    def apply(self, rulebook: Rulebook | PathLike) -> list[tuple[str, int]]:
        """Take exactly the rules and guards of a `rulebook`, or of its file.

        New and edited rules are frozen. Follow it with `tune_selector`. A rule list ranks rules
        that leave a choice in the order of the rulebook.

        Returns:
            The task and id of each rule or veto that changed.
        """
        self.require_trained()
        edited = rulebook if isinstance(rulebook, Rulebook) else Rulebook.load(rulebook)
        before = self.state
        self._edit(before.taking(edited))
        if rulebooks.changes(edited, self.state.rulebook):
            note("rules that left a choice now have priorities of their own, in their order")
        return rulebooks.changes(before.rulebook, edited)

    def add_rule(self, text: str, *, frozen: bool = True) -> int:
        """Add an expert's rule, which is selected wherever it fires, and return its id.

        A set or `!=` may make several rules of it, which have the ids from that one on.

        Args:
            text: A rule such as `apple <- red & !square` or `loan <- age >= 21 & job in [a, b]`.
                Its constants must be cuts of the model.
            frozen: Whether training must leave it as it is.
        """
        typed = parse_rule(text)
        return self.must(text) if typed.rule.priority else self.add_typed([typed], frozen=frozen)[0]

    def add_typed(self, rules: Iterable[TypedRule], *, frozen: bool = True) -> list[int]:
        """Add parsed `rules` in one edit. One with a priority is a must, and a veto is a veto.

        `frozen` is as for `add_rule`. Returns the ids of the rules that are neither.
        """
        state, ids, guards = self.state, list[int](), []
        for typed in rules:
            if typed.is_veto or typed.rule.priority:
                guards.append(typed)
            else:
                state, added = self._adding(state, typed.task, self._parts(typed), frozen)
                ids += added
        self._edit(self._guarding(state, guards) if guards else state)
        return ids

    def add_tree(
        self, tree: Any, task: str, *, positive: Any = 1, frozen: bool = True
    ) -> list[int]:
        """Add a rule for each path of a decision tree to a positive leaf, and return their ids.

        Args:
            tree: A scikit-learn `DecisionTreeClassifier` that was fitted on the concepts.
            task: The task that gets the rules.
            positive: The tree's class that stands for the task.
            frozen: Whether training must leave them as they are.
        """
        rules = rulebooks.tree_rules(tree, self.vocabulary.concepts, positive)
        state, ids = self._adding(self.state, task, rules, frozen)
        self._edit(state)
        return ids

    def veto(self, text: str) -> int:
        """Make a task false wherever a body is true: `go <- pedestrian`. Returns the veto's id.

        The `text` is read as by `add_rule`, and so may make several vetoes.
        """
        typed = parse_rule(text)._replace(is_veto=True)
        self._edit(self._guarding(self.state, [typed]))
        return self.state.rulebook.task(typed.task).vetoes[-len(self._parts(typed))].id

    def must(self, text: str) -> int:
        """Make a task true wherever a body is and no veto: `stop <- red`. Returns the rule's id.

        The `text` is read as by `add_rule`, and so may make several rules.
        """
        typed = parse_rule(text)
        self._edit(self._guarding(self.state, [typed]))
        return self.state.last_ids[self._task(typed.task)] - len(self._parts(typed)) + 1

    def add_classes(self, default: str | None, tasks: Iterable[str] | None = None) -> None:
        """Make tasks the classes of one choice, so that exactly one of them is true.

        Args:
            default: The class where no rule fires. With None, the model abstains there.
            tasks: The classes; by default all tasks.
        """
        names = names_of(self.vocabulary.tasks if tasks is None else tasks)
        skeleton = self.state.skeleton()
        columns = set(map(column_of, names))
        title = (columns.pop() if len(columns) == 1 else None) or "classes"
        while any(each.name == title for each in skeleton.classes):
            title += "'"
        self._edit(self.state.guarded(rulebooks.with_classes(skeleton, title, names, default)))

    def add_label_classes(self, rows: Labelled, abstain: bool = False) -> None:
        """Make a class set of each label's classes. Its default is the commonest in the rows."""
        names, schema = self.vocabulary, self.reader.schema
        if schema is not None:
            sets = [tuple(tasks) for tasks in schema.class_sets]
        else:
            sets = [tuple(names.tasks)] if names.exclusive else []
        if abstain and not sets:
            raise InputError(
                f"{flags.abstain} is for the classes of one target, and these tasks are not"
            )
        for tasks in sets:
            default = next(task for task in by_frequency(names, rows) if task in tasks)
            self.add_classes(None if abstain else default, tasks)

    def freeze(self, task: str, rule: int, *, frozen: bool = True) -> None:
        """Keep the `task`'s rule of that id as it is in training; if not `frozen`, release it."""
        self._edit(self.state.freezing(self._task(task), rule, frozen))

    def remove(self, task: str, rule: int) -> None:
        """Take out the `task`'s rule of that id. The id is not used again."""
        self._edit(self.state.removing(self._task(task), rule))

    def forbid(
        self,
        concept: str,
        roles: str | Iterable[str] = LITERAL_ROLES,
        *,
        task: str | None = None,
        rule: int | None = None,
    ) -> None:
        """Forbid roles to a concept, now and in training. A forbidden literal leaves its rule.

        Args:
            concept: A concept or a group, or several with commas between them.
            roles: Any of "positive", "negative" and "irrelevant".
            task: Forbid them only in this task's rules.
            rule: Forbid them only in the task's rule of this id.
        """
        names, unwanted = self.vocabulary, {str(role).lower() for role in names_of(roles)}
        if not unwanted or not unwanted.issubset(ROLES):
            fact = f"{roles!r} is no role, nor a list of some"
            raise InputError(fact, f"the roles: {', '.join(ROLES)}")
        if rule is not None and task is None:
            raise InputError("a rule id needs its task")
        columns = names.expand(concept, with_missing=unwanted.issuperset(LITERAL_ROLES))
        bans = [
            Ban(name, names.concepts[column], role, rule)
            for name in (names.tasks if task is None else [self._task(task)])
            for column in columns
            for role in unwanted
        ]
        self._edit(self.state.forbidding(bans))

    def _edit(self, state: RuleState) -> None:
        before = self.state
        self._take(state)
        self._note_guards_on_banned(before)

    def _task(self, name: str) -> str:
        return self.vocabulary.tasks[self.vocabulary.task(name)]

    def _parts(self, typed: TypedRule) -> list[Rule]:
        return conjunctions(typed, self.state.rulebook)

    def _adding(
        self, state: RuleState, task: str, rules: Iterable[Rule], frozen: bool
    ) -> tuple[RuleState, list[int]]:
        """The state with these expert rules, and their ids."""
        task, ids = self._task(task), []
        for rule in rules:
            for name in rule.positive + rule.negative:
                self.vocabulary.concept(name)
            state = state.adding(task, rule, frozen)
            ids.append(state.last_ids[task])
        return state, ids

    def _guarding(self, state: RuleState, guards: Iterable[TypedRule]) -> RuleState:
        """All in one step: a rule list then numbers priorities anew, and they no longer compare."""
        skeleton = state.skeleton()
        for typed in guards:
            add = rulebooks.with_veto if typed.is_veto else rulebooks.with_must
            task, parts = self._guard(typed)
            for rule in parts:
                skeleton = add(skeleton, task, rule)
        return state.guarded(skeleton)

    def _guard(self, typed: TypedRule) -> tuple[str, list[Rule]]:
        task, rulebook = self._task(typed.task), self.state.rulebook
        for name in set(typed.rule.positive + typed.rule.negative) - set(self.vocabulary.tasks):
            self.vocabulary.concept(name)
        if typed.rule.priority < 0:
            raise InputError("a rule of priority below 0 is added by `apply`, with its class set")
        parts = self._parts(typed)
        if not all(rulebooks.can_fire(rule, rulebook) for rule in parts):
            hint = "its conditions contradict each other, or the groups"
            raise typed.error("this guard is true of no input, and would do nothing", hint)
        rivals = (rule for each in rulebook.unit_of[task] for rule in each.rules)
        sources = (rule.metadata.get("property") for rule in rivals if rule.priority > 0)
        if (enforced := dict.fromkeys(filter(None, sources))) and not self.specification:
            note(f"this guard may overrule those for {some_of(enforced, 3)}: check again")
        return task, parts

    def _note_guards_on_banned(self, before: RuleState) -> None:
        """A guard may read what rules may not, since a specification can demand it."""
        state, found = self.state, set[str]()
        for task in state.rulebook.tasks:
            guards = (*task.vetoes, *filter(state.is_guard, task.rules))
            read = {name for guard in guards for name in guard.positive + guard.negative}
            if new := read - before.rulebook.task(task.name).concepts:
                found |= new & state.banned_concepts(task.name)
        if found:
            names = some_of(state.rulebook.in_order(found))
            note(f"a guard reads {names}, which is hidden or forbidden")
