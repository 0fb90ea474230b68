"""A CMR whose rules alone decide. It is found by a search, and needs no torch."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np

from cmr_model.core.arrays import Floats
from cmr_model.core.errors import RequirementError, note
from cmr_model.core.evaluation import accuracy
from cmr_model.core.predictions import Predictions
from cmr_model.core.problem import Problem
from cmr_model.core.progress import Epoch, EpochReport, Step
from cmr_model.core.samples import Samples
from cmr_model.core.settings import OF_NETWORKS, Settings
from cmr_model.core.vocabulary import Vocabulary, names_of
from cmr_model.data.schema import Schema
from cmr_model.learn.search.learning import Learning
from cmr_model.model import runs
from cmr_model.model.base import Data
from cmr_model.model.costs import mistake_costs, named_by_task
from cmr_model.model.demands import Monotone, with_monotone_guards
from cmr_model.model.enforcement import (
    Enforcement,
    as_saved,
    by_frequency,
    constant_tasks,
    measuring,
    require_share,
)
from cmr_model.model.given import as_samples, given_concepts, overridden
from cmr_model.model.proofs import Paths
from cmr_model.model.ranking import is_policy
from cmr_model.model.rule_model import RuleModel
from cmr_model.model.rulebooks import changes, logic, require_same_terms
from cmr_model.model.specification import Specification
from cmr_model.model.state import ROLES, State
from cmr_model.model.trees import tree_rules
from cmr_model.research.recipes.catalogue import prepare_recipe
from cmr_verify import InputError, Rule, Rulebook
from cmr_verify.toolkit import PathLike, parse_rule, sha256, some_of

_log = logging.getLogger(__name__)
_STEPS = 100


class RuleListModel(RuleModel):
    """Every rule has a priority, and the highest that fires decides. The inputs are the concepts.

    It has the methods of a `Reasoner`. Keywords are fields of `Settings`.
    """

    kind = "rules"
    _held_out_shares = (0.2, 0.0)
    _recipe = staticmethod(prepare_recipe)

    def __init__(self, vocabulary: Vocabulary, **settings: Any) -> None:
        super().__init__()
        self._vocabulary, self._state = vocabulary, State.empty(vocabulary)
        self._settings = Settings(selector="rules", balance="none")
        self._settings = self._configured(settings)
        self._state = self._hiding(self._state, self.settings.hide)

    @classmethod
    def for_problem(cls, problem: Problem[Any], **settings: Any) -> Self:
        """An untrained model for a table. Keywords override the problem's settings."""
        if problem.encoder is not None:
            fact = "--selector rules takes the concepts as given, and these are predicted"
            raise InputError(fact, "use --selector concepts; --enforce still adds guards to it")
        model = cls(problem.vocabulary, hide=settings.get("hide", ()))
        model.preprocessing = problem.preprocessing
        model._settings = model._configured({**problem.settings, **settings})
        return model

    @property
    def vocabulary(self) -> Vocabulary:
        """The names of the concepts, groups and tasks."""
        return self._vocabulary

    @property
    def settings(self) -> Settings:
        """How it is searched for."""
        return self._settings

    @property
    def _rules(self) -> Rulebook:
        return self._state.rules

    @property
    def rulebook(self) -> Rulebook:
        """The rules that the model decides with now, ready for `cmr_verify`."""
        self._require_trained()
        hashes = {
            "weights_sha256": sha256(self._state.to_bytes()),
            runs.READING_KEY: runs.reading_sha256(self._reading()),
        }
        return replace(self._rules, metadata={**self.provenance, **hashes})

    # Training

    def fit(
        self,
        train: Any,
        validation: Any = None,
        *,
        checkpoint_dir: PathLike | None = None,
        on_step: Callable[[Step], None] | None = None,
        on_epoch: Callable[[EpochReport], None] | None = None,
        **settings: Any,
    ) -> Self:
        """Search for rules, going on from any that it has. A search writes no checkpoint."""
        chosen, samples = self._configured(settings), self._training(train)
        held_out = None if validation is None else self._labelled(validation)
        self._state = self._searched(self._state, chosen, samples, on_step)
        self._settings = chosen
        self._record(samples, held_out, on_epoch)
        self._note_contradictions(samples)
        return self

    def tune_selector(
        self,
        train: Any,
        validation: Any = None,
        *,
        checkpoint_dir: PathLike | None = None,
        on_step: Callable[[Step], None] | None = None,
        on_epoch: Callable[[EpochReport], None] | None = None,
        **settings: Any,
    ) -> Self:
        """There is no selector to tune: this fits the probabilities to the rules as they are."""
        self._require_trained()
        chosen, samples = self._configured(settings), self._training(train)
        held_out = None if validation is None else self._labelled(validation)
        learning = self._learning(self._state, chosen, samples, on_step)
        learning.calibrate(self._rules)
        self._state, self._settings = replace(self._state, odds=learning.odds), chosen
        self._record(samples, held_out, on_epoch)
        return self

    def enforce(
        self,
        properties: Paths,
        train: Any,
        validation: Any = None,
        test: Any = None,
        *,
        max_accuracy_loss: float | None = None,
        allow_dropping: bool = False,
        timeout: float | None = 300,
        checkpoint_dir: PathLike | None = None,
        on_step: Callable[[Step], None] | None = None,
    ) -> Enforcement:
        """Add guards and search around them, or raise and leave the model as it was.

        The cost is measured on `test`, or else on `validation`, or else on `train`.
        """
        require_share(max_accuracy_loss)
        specification, samples = Specification(properties, timeout), self._training(train)
        held_out, tested = (None if p is None else self._labelled(p) for p in (validation, test))
        measured, word = measuring(samples, held_out, tested)
        hidden, before = specification.hidden(self.vocabulary), self._state
        chosen = replace(self.settings, hide=tuple(dict.fromkeys((*self.settings.hide, *hidden))))
        skeleton, guards = specification.guarded(
            before.skeleton(), by_frequency(self.vocabulary, samples)
        )
        after = self._hiding(self._demanding(before, skeleton, specification), hidden)
        if not self.history:  # What the specification costs is measured against a free search.
            shown = self.vocabulary.hidden(hidden)
            bans = (ban for ban in before.bans if self.vocabulary.concept(ban[1]) not in shown)
            free = replace(chosen, hide=tuple(set(chosen.hide) - set(hidden)))
            before = self._searched(replace(before, bans=frozenset(bans)), free, samples, on_step)
        elif specification.check(before.rules).ok:
            after = before
        if after is not before:
            after = self._searched(after, chosen, samples, on_step)
        if not (report := specification.check(after.rules)).ok:
            raise RequirementError.unproved(report)
        exclusive = self.vocabulary.exclusive
        done = Enforcement(
            (),
            accuracy(self._decided(before, measured).tasks, measured, exclusive),
            accuracy(self._decided(after, measured).tasks, measured, exclusive),
            report,
            word,
            as_saved(guards.all, before.rules, after.rules) if after is not before else (),
            hidden,
            (*guards.warnings, *constant_tasks(self._decided(after, samples), samples)),
        ).within(max_accuracy_loss)
        self._state, self._settings = after, chosen
        self._record(samples, held_out, None)
        self._note_contradictions(samples)
        return done

    def _demanding(self, state: State, skeleton: Rulebook, specification: Specification) -> State:
        """With the guards, and with what only the search can bring about."""
        relations = specification.relations(self.vocabulary)
        monotone = [
            Monotone(task, list(concepts), kind == "increasing", statement)
            for kind, task, concepts, statement in relations
            if kind in ("increasing", "decreasing")
        ]
        state = state.guarded(with_monotone_guards(skeleton, monotone))
        ignored = (
            (task, concept, role)
            for each in relations
            if each.kind == "rules_ignore"
            for task in state.rules.needed([each.task])
            for concept in each.concepts
            for role in ROLES[:2]
        )
        monotone += [each for each in state.monotone if each not in monotone]
        return replace(state.forbidding(ignored), monotone=tuple(monotone))

    def _hiding(self, state: State, hidden: Iterable[str]) -> State:
        names = self.vocabulary
        concepts = [names.concepts[column] for column in names.hidden(hidden)]
        return state.forbidding((t, c, r) for t in names.tasks for c in concepts for r in ROLES[:2])

    def _configured(self, changed: Mapping[str, Any]) -> Settings:
        chosen = Settings.of({**asdict(self.settings), **changed})
        for name in ("selector", "hide") if self.history else ("selector",):
            if getattr(chosen, name) != getattr(self.settings, name):
                raise InputError(f"a rule list's {name} cannot change", "train a new model")
        chosen = replace(chosen, cost=named_by_task(chosen.cost, self.preprocessing))
        mistake_costs(chosen.cost, self.vocabulary)
        if idle := [name for name in OF_NETWORKS if changed.get(name) is not None]:
            note(f"a rule list is found by a search, which has no use for {some_of(idle)}")
        return chosen

    def _searched(
        self,
        state: State,
        settings: Settings,
        samples: Samples,
        on_step: Callable[[Step], None] | None,
    ) -> State:
        _log.info("searching %s rows for rules", f"{len(samples):,}")
        learning = self._learning(state, settings, samples, on_step)
        learned = state.having(learning.learned(state.rules, state.last_ids), same_ids=True)
        state = replace(learned, odds=learning.odds).conformed()
        return state.counted(self._decided(state, samples).selected)

    def _learning(
        self,
        state: State,
        settings: Settings,
        samples: Samples,
        on_step: Callable[[Step], None] | None,
    ) -> Learning:
        names = self.vocabulary
        weights = np.ones(len(samples)) if samples.weights is None else samples.weights
        return Learning(
            names,
            given_concepts(samples, names),
            samples.tasks,
            weights,
            mistake_costs(settings.cost, names) * _balance(settings, samples, weights, names),
            state.banned(),
            sorted(names.hidden(settings.hide)),
            state.monotone,
            settings.rules,
            state.growing,
            settings.seed,
            lambda share: on_step(Step(int(share * _STEPS), _STEPS)) if on_step else None,
        )

    def _record(
        self,
        samples: Samples,
        held_out: Samples | None,
        on_epoch: Callable[[EpochReport], None] | None,
    ) -> None:
        """A search counts as an epoch, whose loss is the share of errors."""
        right = [
            accuracy(self._decide(part).tasks, part, self.vocabulary.exclusive)
            for part in (samples, held_out)
            if part
        ]
        self.history += [Epoch(1 - right[0], 1 - right[1] if held_out else None)]
        if on_epoch:
            on_epoch(EpochReport(1, 1 - right[0], 0.0, 1 - right[-1], right[-1]))

    def _keep_cuts(self, schema: Schema) -> None:
        """Forget the thresholds that this schema lacks. Nothing may read them."""
        self._vocabulary = schema.vocabulary()
        self._state = self._state.narrowed(self._vocabulary)
        self.preprocessing = {**self.preprocessing, "schema": schema.to_json()}

    # Deciding

    def read(self, path: Data, **layout: Any) -> Any:
        """The examples in a table: tensors where torch is installed, and otherwise arrays."""
        samples = super().read(path, **layout)
        if find_spec("torch") is None:
            return samples
        return import_module("cmr_model.learn.neural.examples").Examples.of(samples)

    def _decide(self, inputs: Any, set_concepts: Any = None) -> Predictions:
        return self._decided(self._state, as_samples(inputs, self.vocabulary, False), set_concepts)

    def _decided(self, state: State, samples: Samples, set_concepts: Any = None) -> Predictions:
        names = self.vocabulary
        concepts = given_concepts(samples, names)
        if set_concepts is not None:
            concepts = overridden(concepts, set_concepts, samples, names)
        selected, tasks, *_ = state.decider(concepts)
        scores, sure = np.zeros(tasks.shape, np.float32), np.ones(len(tasks))
        for unit, odds in state.odds.items():
            columns, chances = (
                [names.tasks.index(name) for name in unit],
                odds.probabilities(concepts),
            )
            said = tasks[:, columns]
            scores[:, columns] = chances[:, -len(unit) :]
            sure *= (chances * (np.hstack([~said, said]) if len(unit) == 1 else said)).sum(1)
        rows = np.asarray(samples.rows)
        return Predictions(names, rows, concepts, selected, tasks, tasks, scores, probability=sure)

    def _labelled(self, data: Any) -> Samples:
        samples = as_samples(self._rows(data, labelled=True)[0], self.vocabulary, True)
        for kind in ("concepts", "tasks"):
            found, named = getattr(samples, kind).shape[1], len(getattr(self.vocabulary, kind))
            if found != named:
                raise InputError(
                    f"the examples have {found} {kind}, but the vocabulary names {named}"
                )
        return samples

    def _training(self, data: Any) -> Samples:
        samples = self._labelled(data)
        for task, labels in zip(self.vocabulary.tasks, samples.tasks.T, strict=True):
            if np.isnan(labels).all():
                raise InputError(f'there are no task labels to train on for "{task}"')
        return samples

    def _fingerprint(self) -> str:
        return self._state.fingerprint

    @property
    def _selector_reads(self) -> Iterable[str]:
        return self._state.read()

    @property
    def module(self) -> Any:
        """A copy as a `CMR` module that makes the same decisions, for code that needs torch."""
        return self._network().module

    def _network(self) -> Any:
        network = import_module("cmr_model").Reasoner(self.vocabulary, seed=self.settings.seed)
        network.preprocessing, network.history = self.preprocessing, list(self.history)
        network.apply(self._rules)
        return network

    # Interventions

    def apply(self, rulebook: Rulebook | PathLike) -> list[tuple[str, int]]:
        """Take exactly these rules, and return the task and id of each that changed.

        Rules that share a priority, or have none, are ranked in the order of the rulebook.
        """
        self._require_trained()
        edited = rulebook if isinstance(rulebook, Rulebook) else Rulebook.load(rulebook)
        require_same_terms(replace(edited, selector=None), self._rules)
        old = self._rules
        changed, self._state = changes(old, edited), self._state.taking(edited)
        self._note_barred(old)
        if changes(edited, self._rules):
            note("rules that left a choice now have priorities of their own, in their order")
        return changed

    def _take(self, rulebook: Rulebook) -> None:
        self._state = self._state.having(rulebook)

    def _is_policy(self, rule: Rule) -> bool:
        return is_policy(rule)

    def add_rule(self, text: str, *, frozen: bool = True) -> int:
        """Add a rule such as `apple <- red & !square` above the others, and return its id."""
        task, rule = parse_rule(text)
        return self.must(text) if rule.priority else self._add(task, [rule], frozen)[0]

    def add_tree(
        self, tree: Any, task: str, *, positive: Any = 1, frozen: bool = True
    ) -> list[int]:
        """Add a rule for each `positive` leaf of a scikit-learn tree fitted on the concepts."""
        return self._add(task, tree_rules(tree, self.vocabulary.concepts, positive), frozen)

    def _add(self, task: str, rules: Iterable[Rule], frozen: bool) -> list[int]:
        state, task, ids = self._state, self._task(task), []
        for rule in rules:
            for name in rule.positive + rule.negative:
                self.vocabulary.concept(name)
            state = state.adding(task, rule, frozen)
            ids.append(state.last_ids[task])
        self._state = state
        return ids

    def freeze(self, task: str, rule: int, *, frozen: bool = True) -> None:
        """Keep a rule as it is through further training, or release it."""
        self._state = self._state.freezing(self._task(task), rule, frozen)

    def remove(self, task: str, rule: int) -> None:
        """Take a rule out. Its id is not used again, and further training adds no new rule."""
        self._state = self._state.removing(self._task(task), rule)

    def forbid(
        self,
        concept: str,
        roles: str | Iterable[str] = ("positive", "negative"),
        *,
        task: str | None = None,
        rule: int | None = None,
    ) -> None:
        """Forbid roles to a concept or group: in all rules, those of a `task`, or one `rule`."""
        names, unwanted = self.vocabulary, set(names_of(roles))
        for role in unwanted.difference(ROLES):
            raise InputError(f"there is no role {role!r}", f"the roles: {', '.join(ROLES)}")
        if rule is not None and task is None:
            raise InputError("a rule id needs its task")
        columns = names.expand(concept, with_missing=unwanted.issuperset(ROLES[:2]))
        tasks = names.tasks if task is None else [self._task(task)]
        bans = ((t, names.concepts[at], role) for t in tasks for at in columns for role in unwanted)
        self._state = self._state.forbidding(bans, rule)

    def _unrestricted(self, task: str) -> list[bool]:
        banned = {concept for name, concept, _ in self._state.bans if name == task}
        return [concept not in banned for concept in self.vocabulary.concepts]

    def _task(self, name: str) -> str:
        return self.vocabulary.tasks[self.vocabulary.task(name)]

    @property
    def _advice_for_a_mute_task(self) -> str:
        return "To make missing it dearer, train with --cost CLASS=WEIGHT or --balance full"

    # Storage

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write the run folder."""
        manifest = {"version": 2, "settings": asdict(self.settings), **self._reading()}
        files = {runs.RULEBOOK: self.rulebook.dumps()}
        self._write(folder, overwrite, manifest, self._state.to_bytes(), files)

    @classmethod
    def load(cls, folder: PathLike, encoder: Any = None, device: str = "cpu") -> Self:
        """Load a run, if its rulebook is the one that it was saved with."""
        if encoder is not None:
            raise InputError("the model was not trained with an encoder of the user's own")
        with cls._opened(folder) as (manifest, weights):
            model = cls(Vocabulary.from_json(manifest["vocabulary"]))
            model._settings = Settings.of(manifest["settings"])
            model._state = State.from_bytes(weights)
            model._restore(manifest)
        written, own = cls._stored_rulebook(folder, manifest), model._rules
        if written.metadata.get("weights_sha256") != manifest["weights_sha256"]:
            raise InputError(f"{written.origin.path} was exported from other weights")
        if logic(written) != logic(own):
            raise InputError(
                f"{written.origin.path} is not what the weights decode to",
                "restore it, and put an edited copy into the model with `cmr-model apply`",
            )
        names = model.vocabulary
        if (names.concepts, names.groups, names.tasks) != (
            own.concepts,
            own.groups,
            (*own.task_by_name,),
        ):
            raise InputError(f"{Path(folder, runs.MANIFEST)} has other names than the rulebook")
        return model

    @classmethod
    def _load(cls, folder: PathLike, encoder: Any, device: str) -> Self:
        return cls.load(folder, encoder, device)

    def _reading(self) -> dict[str, Any]:
        names = {"vocabulary": self.vocabulary.to_json(), "preprocessing": self.preprocessing}
        return {"encoder": None, "input_shape": None, **names}


def _balance(settings: Settings, samples: Samples, weights: Floats, names: Vocabulary) -> Floats:
    """`[2, T]`: "auto" lifts a rare class to half of an even share, and "full" to all of it."""
    counts = np.stack([weights @ (samples.tasks == y) for y in (0, 1)]).clip(1e-9)
    shares, even = counts / counts.sum(0), 1 / (len(names.tasks) if names.exclusive else 2)
    if settings.balance == "full":
        return np.asarray(even / shares)
    least = even / 2 if settings.balance == "auto" else 0
    return np.asarray(shares.clip(least, 1 - least) / shares)
