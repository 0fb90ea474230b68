"""Ways to explain a decision: the model's own, and Captum's as deterministic functions."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from cmr_model.core import flags
from cmr_model.core.errors import require_audit_extra
from cmr_model.research.audit.subjects import CmrSubject, SennSubject, Subject
from cmr_model.torch_state import seeded
from cmr_verify import InputError

_SAMPLES = 100  # for LIME and SHAP, as in the paper


@dataclass(frozen=True)
class Method:
    """Both functions take a batch of scaled inputs and the task to explain."""

    name: str
    explain: Callable[[Tensor, int], tuple[Tensor, Tensor]]  # e, and the h it is measured against
    # For one input: each feature's relevance, and the scores without it. None: no task in e.
    removals: Callable[[Tensor, int], tuple[Tensor, Tensor]] | None
    labels: Sequence[str] | None = None  # of e's entries, unless it is shaped like the input
    differentiable: bool = True


def methods_for(subject: Subject, names: Iterable[str], seed: int) -> list[Method]:
    """The named methods; with no names the model's own, and with "all" each that suits it."""
    own, names = subject.own_methods, list(names)
    if subject.discrete:
        if set(names) - {"all"}:
            hint = f"leave out {flags.method} to see how few concepts change its rule"
            raise InputError(
                "this model's inputs are its concepts, which cannot vary a little", hint
            )
        return []
    suited = [*own, *subject.attributions]
    for name in names:
        if name not in (*suited, "all"):
            fact = f'the method "{name}" is not for {subject.title}'
            raise InputError(fact, f"its methods are {', '.join(suited)}")
    chosen = suited if "all" in names else names or own
    return [_OWN[n](subject) if n in own else _attribution(subject, n, seed) for n in chosen]


def faithfulness(method: Method, subject: Subject, scaled: Tensor, task: int) -> float | None:
    """The correlation of the features' relevances with the fall in probability without each."""
    if method.removals is None:
        return None
    relevances, scores = method.removals(scaled, task)
    falls = (subject.probabilities(subject(scaled)) - subject.probabilities(scores))[:, task]
    if len(falls) < 2:
        return None
    correlation = torch.stack([relevances.double(), falls.double()]).corrcoef()[0, 1]
    return None if correlation.isnan() else float(correlation)


def _senn(name: str, subject: SennSubject) -> Method:
    def explain(scaled: Tensor, task: int) -> tuple[Tensor, Tensor]:
        _, relevances, concepts = subject.senn(scaled)
        if name == "relevances":
            return relevances[:, task], concepts
        return relevances[:, task] * concepts, scaled

    def removals(scaled: Tensor, task: int) -> tuple[Tensor, Tensor]:
        logits, relevances, concepts = subject.senn(scaled)
        terms = relevances[0] * concepts
        if subject.senn.decoder is None:  # the feature leaves the input, so θ may change too
            return terms[task, :-1], _without_each(subject, scaled)
        return terms[task], logits - terms.T

    return Method(name, explain, removals, subject.concepts)


def _concepts(subject: CmrSubject) -> Method:
    def explain(scaled: Tensor, task: int) -> tuple[Tensor, Tensor]:
        return subject.cmr.concepts.probabilities(subject.encode(scaled)[0]), scaled

    return Method("concepts", explain, None, subject.concepts)


def _attribution(subject: Subject, name: str, seed: int) -> Method:
    require_audit_extra(f"the method {name}", "captum", "bayes_opt")
    attribute, groups = _attributor(subject, name, seed), subject.groups().flatten()

    def explain(scaled: Tensor, task: int) -> tuple[Tensor, Tensor]:
        return torch.cat([attribute(one[None], task) for one in scaled]), scaled

    def removals(scaled: Tensor, task: int) -> tuple[Tensor, Tensor]:
        return groups.bincount(attribute(scaled, task).flatten()), _without_each(subject, scaled)

    return Method(name, explain, removals, differentiable=False)


def _without_each(subject: Subject, scaled: Tensor) -> Tensor:
    """The scores of one input with each feature in turn at 0."""
    groups = subject.groups()
    chunks = groups.unique().view(-1, *[1] * groups.ndim).split(256)
    return torch.cat([subject(scaled * (groups != removed)) for removed in chunks])


_OWN: dict[str, Callable[..., Method]] = {
    "relevances": partial(_senn, "relevances"),
    "contributions": partial(_senn, "contributions"),
    "concepts": _concepts,
}


def _attributor(subject: Subject, name: str, seed: int) -> Callable[[Tensor, int], Tensor]:
    """From a batch of one input, and a task, to attributions of that shape. The baseline is 0."""
    from captum import attr

    groups = subject.groups()[None]
    sizes = groups.flatten().bincount()
    perturbing = {"perturbations_per_eval": _SAMPLES}
    # Kernel SHAP solves for one number a feature, so it needs more samples than features.
    sampling = {"feature_mask": groups, "n_samples": max(_SAMPLES, 2 * len(sizes)), **perturbing}
    options: dict[str, Any]
    algorithm, options = {
        "lime": (attr.Lime, sampling),
        "shap": (attr.KernelShap, sampling),
        "saliency": (attr.Saliency, {}),
        "input-x-gradient": (attr.InputXGradient, {}),
        "integrated-gradients": (attr.IntegratedGradients, {}),
        # Occlusion with windows that do not overlap, so that they are the others' features.
        "occlusion": (attr.FeatureAblation, {"feature_mask": groups, **perturbing}),
        "lrp": (attr.LRP, {}),
    }[name]
    if name == "lrp":
        subject = deepcopy(subject, {id(subject.inputs): subject.inputs})  # LRP alters the layers
    # Captum gives each pixel its whole patch's attribution.
    shares = sizes[groups] if "feature_mask" in options else 1

    def attribute(scaled: Tensor, task: int) -> Tensor:
        if name == "lrp":
            _give_rules(subject)
        # With fresh samples at every call, the ratio would measure only their noise.
        with seeded(seed), torch.enable_grad(), warnings.catch_warnings(action="ignore"):
            found: Tensor = algorithm(subject).attribute(
                scaled.detach().clone(), target=task, **options
            )
        return found.detach().to(scaled) / shares

    return attribute


def _give_rules(model: nn.Module) -> None:
    """The ε-rule for every layer but the activations. Captum removes rules after each use."""
    from captum.attr._utils.lrp_rules import EpsilonRule

    for layer in model.modules():
        if not (list(layer.children()) or isinstance(layer, nn.ReLU | nn.Tanh)):
            layer.rule = EpsilonRule()
