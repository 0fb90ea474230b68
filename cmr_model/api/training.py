"""`cmr_model.train`."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from cmr_model.api.destination import Destination
from cmr_model.api.edits import Edits
from cmr_model.api.keywords import Keywords, flag
from cmr_model.api.kinds import KINDS, Kind, kind_named
from cmr_model.api.problems import Source
from cmr_model.core.embedding import on_device
from cmr_model.core.errors import RequirementError, note
from cmr_model.core.problem import Problem
from cmr_model.core.progress import EpochReport, Step
from cmr_model.core.settings import OF_NETWORKS, Settings
from cmr_model.core.vocabulary import names_of
from cmr_model.data.choices import Choices
from cmr_model.data.table import Layout
from cmr_model.model.base import Data
from cmr_model.model.enforcement import require_share
from cmr_model.model.rule_model import RuleModel
from cmr_model.model.runs import checkpoints, predates_guards
from cmr_model.model.specification import Specification
from cmr_model.rule_list import RuleListModel
from cmr_verify import InputError, UnknownError
from cmr_verify.toolkit import PathLike

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Requirements:
    """`--enforce` and its limits."""

    enforce: tuple[PathLike, ...] = ()
    max_accuracy_loss: float | None = None
    allow_dropping: bool = False
    timeout: float | None = 300

    def __post_init__(self) -> None:
        require_share(self.max_accuracy_loss)


def train(
    data: Data,
    target: Any = None,
    *,
    model: str = "cmr",
    abstain: bool = False,
    on_step: Callable[[Step], None] | None = None,
    on_epoch: Callable[[EpochReport], None] | None = None,
    **options: Any,
) -> Any:
    """Train on a table, an `.npz` file or, with `data_dir`, a recipe, as `cmr-model train` does.

    Keywords are the command's options. `encoder` may also be a module. The run is saved if `out`
    names a folder, and the model's `held_out` has its scores on the test rows.
    """
    own = None if isinstance(options.get("encoder"), str) else options.pop("encoder", None)
    keywords, kind = Keywords({"target": target, **options}), kind_named(model)
    destination = Destination(**keywords.take(Destination))
    reading = {
        "choices": Choices(**keywords.take(Choices)),
        "layout": Layout(**keywords.take(Layout)),
    }
    source = Source(data, **reading, **keywords.take(Source))  # type: ignore[arg-type]
    edited, required = keywords.take(Edits), keywords.take(Requirements)
    settings = keywords.left
    _require_suitable(
        kind,
        settings,
        [*edited, *required, *["abstain"] * abstain, *["encoder"] * (own is not None)],
    )
    seed = kind.settings.of(settings).seed
    if on_epoch and not issubclass(kind.model, RuleModel):
        raise InputError(f"on_epoch is not for {kind.title}", "use on_step")
    if required.get("enforce") == ():
        raise InputError("enforce names no property file", "to train without one, pass None")
    if required and not required.get("enforce"):
        raise InputError("--max-accuracy-loss, --allow-dropping and --timeout go with --enforce")
    edits, requirements = Edits(**edited), Requirements(**required)
    if requirements.enforce:
        source = replace(source, specification=Specification(requirements.enforce))

    with destination.claimed() as destination, on_device(settings.get("device", "auto")):
        folder = Path(destination.out or "")
        unguarded = destination.resume and predates_guards(folder)
        plain = kind.settings is Settings and own is None and source.is_plain and not unguarded
        if kind.settings is Settings:
            resumed = destination.resume and bool(checkpoints(folder))
            kind = _kind_of_cmr(model, settings, plain, resumed)
        table = source.plain(kind.model, seed) if plain else None
        if table is None:
            problem = source.problem(kind.model, seed)
        elif kind.network:
            problem = table.for_network(_of_a_search(settings)).map(kind.model._native)
        else:
            problem = table.problem(with_test=bool(requirements.enforce))
        if own is not None:
            problem = replace(problem, encoder=own, robust={})
        note(*problem.notes)
        if source.specification and (hidden := source.specification.hidden(problem.vocabulary)):
            settings["hide"] = tuple(dict.fromkeys((*names_of(settings.get("hide", ())), *hidden)))
        learner = kind.model.for_problem(problem, **settings)
        if isinstance(learner, RuleModel):
            if not unguarded and (source.data_dir is None or requirements.enforce or abstain):
                learner._add_label_classes(problem.train, abstain)
            edits.make(learner, problem.train)
        watching: dict[str, Any] = {
            "checkpoint_dir": destination.checkpoint_dir(),
            "on_step": on_step,
        }
        watching |= {"on_epoch": on_epoch} if on_epoch else {}
        if unguarded or not requirements.enforce:
            learner.fit(problem.train, problem.validation, **watching)
        if isinstance(learner, RuleModel) and requirements.enforce:
            _enforce(learner, problem, requirements, watching)
        if table is not None and isinstance(learner, RuleListModel):
            problem = replace(problem, test=table.settled(learner))
        learner.source = source.describe(problem, seed)
        destination.finish(learner, problem.test)
    return learner


def _kind_of_cmr(model: str, settings: dict[str, Any], plain: bool, resumed: bool) -> Kind:
    """A plain table gets a rule list, unless an option or a checkpoint calls for a network."""
    asked = not settings.keys().isdisjoint(OF_NETWORKS)
    selector = settings.get("selector", "rules" if model == "rules" else None)
    if selector == "rules" and not plain:
        fact = "--selector rules is for a plain table, whose columns are the concepts"
        raise InputError(fact, "where they are predicted, use --selector concepts")
    if selector is None and plain and asked:
        _log.info("an option is for a network, so this trains with --selector concepts")
    by_default = selector is None and plain and not (asked or resumed)
    return KINDS["rules" if by_default or selector == "rules" else "cmr"]


def _of_a_search(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings of the search that chooses a network's cuts."""
    return {name: settings[name] for name in ("seed", "cost") if name in settings}


def _require_suitable(kind: Kind, settings: dict[str, Any], about_rules: list[str]) -> None:
    """Refuse the options of another kind of model."""
    for name in sorted(settings.keys() - _names(kind)):
        for key, other in KINDS.items():
            if name in _names(other) and kind.settings is Settings:
                raise InputError(f"{flag(name)} is only for {other.title}", f"add --model {key}")
            if name in _names(other):
                about_rules = [name]
    if about_rules and kind.settings is not Settings:
        raise InputError(f"{flag(about_rules[0])} is not for {kind.title}: it has no rules")


def _names(kind: Kind) -> set[str]:
    return {field.name for field in fields(kind.settings)}


def _enforce(
    model: RuleModel, problem: Problem[Any], requirements: Requirements, watching: dict[str, Any]
) -> None:
    limits = {**asdict(requirements), **watching}
    paths = limits.pop("enforce")
    parts = problem.train, problem.validation, problem.test
    try:
        model.enforcement = model.enforce(paths, *parts, **limits)
    except (RequirementError, UnknownError):
        if (out := watching["checkpoint_dir"]) is not None and checkpoints(Path(out)):
            note(
                "no model is saved. With another limit, --resume reuses the training so far; "
                "with another file or other settings, pass --overwrite"
            )
        raise
    note(*model.enforcement.warnings)
