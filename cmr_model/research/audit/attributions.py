"""Post-hoc explanations from Captum, each as a deterministic function of one scaled input."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from captum import attr
from captum.attr._utils.lrp_rules import EpsilonRule
from torch import Tensor, nn

from cmr_model.research.audit.subjects import Subject
from cmr_model.torch_state import seeded

_SAMPLES = 100  # for LIME and SHAP, as in the paper


def attributor(subject: Subject, name: str, seed: int) -> Callable[[Tensor, int], Tensor]:
    """From a batch of one input, and a task, to attributions of that shape. The baseline is 0."""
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
    for layer in model.modules():
        if not (list(layer.children()) or isinstance(layer, nn.ReLU | nn.Tanh)):
            layer.rule = EpsilonRule()
