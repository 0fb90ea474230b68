"""What `predict` and `evaluate` share: loading a model, and deciding as the options ask."""

from pathlib import Path
from typing import Any

import numpy as np

from cmr_model.cli.options import Options
from cmr_verify import InputError


def load_model(run: Path, deciding: Options, ruled: Options | None = None, **loading: Any) -> Any:
    """The model, if it can decide as the options ask. `ruled` has more that need rules."""
    from cmr_model.api.kinds import KINDS, load

    model = load(run, device=deciding.get("device", "cpu"), **loading)
    used = {"set": deciding.get("set"), "true-concepts": deciding["true_concepts"]}
    used |= ruled or {}
    names = [name for name in used if used[name]]
    if names and not has_rules(model):
        title = KINDS[model.kind].title
        raise InputError(f"--{names[0]} is not for {title}: it has no rules or labelled concepts")
    return model


def has_rules(model: Any) -> bool:
    """Whether it is a `RuleModel`."""
    from cmr_model.model.rule_model import RuleModel

    return isinstance(model, RuleModel)


def overriding(examples: Any, path: Path, deciding: Options) -> Options:
    """The keyword, if any, that `--set` or `--true-concepts` gives `predict` and `evaluate`."""
    settings = deciding.get("set", ())
    if len(set(settings)) > len(dict(settings)):
        raise InputError("--set makes a concept both true and false")
    if not deciding["true_concepts"]:
        return {"set_concepts": dict(settings)} if settings else {}
    if settings:
        raise InputError("--set and --true-concepts cannot be combined")
    if np.isnan(np.asarray(examples.concepts)).all():
        raise InputError(f"--true-concepts: {path} has no concept labels")
    return {"set_concepts": examples.concepts}


def decided_part(model: Any, part: Any, overrides: Options) -> tuple[Any, Any]:
    """The part with only the rows that get a decision, and those decisions if there are any."""
    if not has_rules(model):
        return part, model.predict(part.rows)
    attempt = model.attempt(part.rows, **overrides)
    if attempt.refused:
        undecided = dict(sorted({**part.undecided, **attempt.undecided}.items()))
        part = part._replace(rows=part.rows.take(attempt.decided), undecided=undecided)
    return part, attempt.given() if attempt.decided.any() else None
