"""`cmr-model edit` and `cmr-model apply`: from one run to a new one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cmr_model.api.destination import Destination
from cmr_model.api.edits import Edits
from cmr_model.api.keywords import Keywords
from cmr_model.api.kinds import load_rules
from cmr_model.core.errors import note
from cmr_model.core.progress import Step
from cmr_model.data.table import Layout
from cmr_model.model.base import Data
from cmr_model.model.rule_model import RuleModel
from cmr_model.model.sources import read_splits
from cmr_verify import InputError, Rulebook
from cmr_verify.toolkit import PathLike


@dataclass(frozen=True)
class Applied:
    """The model with its new rules, the task and id of each that changed, and how it did before."""

    model: Any
    changed: list[tuple[str, int]]
    accuracy_before: float | None  # on the held-out rows


def edit(
    run: PathLike,
    data: Data = None,
    *,
    encoder: Any = None,
    on_step: Callable[[Step], None] | None = None,
    **options: Any,
) -> Any:
    """Load a run, edit its rules, and with `data` go on training. Keywords are the command's."""
    keywords = Keywords(options)
    destination, layout = Destination(**keywords.take(Destination)), keywords.take(Layout)
    given, settings = keywords.take(Edits), keywords.left
    if data is None and (settings or layout or not given):
        fact = "options for training need --data" if given else "there is nothing to do"
        raise InputError(fact, "name an edit, or pass --data to go on training")
    with destination.claimed() as destination:
        model = load_rules(run, encoder, settings.get("device", "cpu"))
        parts = read_splits(model, data, layout)
        Edits(**given).make(model, parts[0])
        if data is not None:
            _train_on(model, model.fit, parts, destination, {**settings, "on_step": on_step})
        elif given.keys() & {"add", "add_from"} and not model._selects_added_rules:
            note(
                "this selector reads no concepts: it picks an added rule only after training "
                "(--data)"
            )
        destination.finish(model, parts[2])
    return model


def apply(
    run: PathLike,
    rulebook: Rulebook | PathLike,
    data: Data = None,
    *,
    encoder: Any = None,
    on_step: Callable[[Step], None] | None = None,
    **options: Any,
) -> Applied:
    """Load a run, give it exactly these rules, and with `data` fine-tune its selector."""
    keywords = Keywords(options)
    destination, layout = Destination(**keywords.take(Destination)), keywords.take(Layout)
    settings = keywords.left
    if data is None and (settings or layout):
        raise InputError("options for training need --data")
    edited = rulebook if isinstance(rulebook, Rulebook) else Rulebook.load(rulebook)
    with destination.claimed() as destination:
        model = load_rules(run, encoder, settings.get("device", "cpu"))
        parts = _, _, test = read_splits(model, data, layout)
        before = model.evaluate(test).accuracy if test else None
        changed = model.apply(edited)
        if data is not None:
            tuning = {**settings, "on_step": on_step}
            _train_on(model, model.tune_selector, parts, destination, tuning)
        elif changed:
            note("the selector is not fine-tuned to the new rules: pass --data")
        destination.finish(model, test)
    return Applied(model, changed, before)


def _train_on(
    model: RuleModel,
    learn: Callable[..., object],
    parts: tuple[Any, Any, Any],
    destination: Destination,
    settings: dict[str, Any],
) -> None:
    """The record of held-out rows stands only if they were left out."""
    (examples, validation, test), source = parts, model.source
    learn(examples, validation, checkpoint_dir=destination.checkpoint_dir(), **settings)
    if test is not None:
        model.source = source
    elif source.get("test_rows"):
        note("this is not the training file, and may hold its test rows: none are held out now")
