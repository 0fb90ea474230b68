"""What a model would have reached without a specification, which is how its cost is measured.

A model that was trained within guards has not learned what they settle, so lifting them shows
nothing. Rules and a selector are trained afresh instead, on what its encoder gives.
"""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from cmr_model.core.errors import Note
from cmr_model.core.evaluation import accuracy
from cmr_model.learn.neural import fitting
from cmr_model.learn.neural.applying import apply
from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.examples import Examples
from cmr_model.learn.neural.loop import in_order
from cmr_model.torch_state import seeded
from cmr_verify import Rulebook


class Baseline:
    """Made of an untrained model, before it is given a specification that hides those names."""

    def __init__(self, model: CMR, rulebook: Rulebook, hidden: Sequence[str]) -> None:
        self.model, names = model, model.vocabulary
        shown = names.hidden(hidden)
        hide = [names.concepts[at] for at in sorted(names.hidden(model.settings.hide) - shown)]
        encoder = None if model.encoder is None else _Encoded(len(names.concepts))
        with seeded(model.settings.seed), warnings.catch_warnings(action="ignore", category=Note):
            self.twin = CMR(names, encoder, replace(model.settings, hide=tuple(hide)))
            apply(self.twin, replace(rulebook, selector=None), by_hand=False)
        self.twin.slots.banned.copy_(model.slots.banned)
        self.twin.slots.banned[:, sorted(shown)] = False

    def accuracy(self, examples: Examples, validation: Examples | None, test: Examples) -> float:
        """Call it once the model is trained."""
        logging.getLogger(__name__).info("training without the specification, to measure its cost")
        twin, held_out = self.twin, validation and self._encoded(validation)
        fitting.fit(twin, self._encoded(examples), held_out, first=True)
        batches = in_order(self._encoded(test), twin.settings, twin.device)
        said = torch.cat([twin(batch.inputs).tasks.cpu() for batch in batches])
        return accuracy(said.numpy(), test, twin.vocabulary.exclusive)

    @torch.no_grad()
    def _encoded(self, examples: Examples) -> Examples:
        model = self.model.eval()
        if model.encoder is None:
            return examples
        used = 1 if model.selector.from_embedding is None else 2
        batches = in_order(examples, model.settings, model.device)
        parts = [torch.cat(model.encode(batch.inputs)[:used], 1).cpu() for batch in batches]  # type: ignore[arg-type]
        return replace(examples, inputs=torch.cat(parts))


class _Encoded(nn.Module):
    """Its inputs are the concept logits, with any embedding behind them."""

    def __init__(self, concepts: int) -> None:
        super().__init__()
        self.concepts = concepts

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return inputs[:, : self.concepts], inputs[:, self.concepts :]
