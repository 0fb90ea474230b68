"""Training the selector alone. The encoder and the rules stay as they are, so every proof that
leaves the selector free still stands, and the inputs need to be encoded only once.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from cmr_model.core.progress import Epoch, Step
from cmr_model.core.samples import Batch
from cmr_model.learn.neural.checkpoint import Checkpoint
from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.examples import Examples
from cmr_model.learn.neural.guards import Selection
from cmr_model.learn.neural.loop import in_order, join, train
from cmr_model.learn.neural.pruning import Seen, tally
from cmr_model.learn.neural.seeding import weigh


def tune_selector(
    model: CMR,
    examples: Examples,
    validation: Examples | None,
    checkpoint: Checkpoint | None = None,
    on_step: Callable[[Step], None] | None = None,
) -> list[Epoch]:
    """Teach the selector to pick a rule whose value is the label."""
    settings = model.settings
    model.to(join(settings).device).eval()
    examples, validation = _encoded(model, examples), validation and _encoded(model, validation)
    weigh(model, examples.concepts, examples.tasks)
    choice = _Choice(model)
    history = train(
        choice,
        examples,
        validation,
        settings,
        criterion=choice.brier_score,
        checkpoint=checkpoint,
        on_step=on_step,
        phase="learning when to pick each rule",
    )
    with torch.no_grad():
        seen = [
            Seen.of(*choice.forward(batch), batch.tasks)
            for each in filter(None, (examples, validation))
            for batch in in_order(each, settings, model.device)
        ]
        tally(model, *map(torch.cat, zip(*seen, strict=True)))
    return history


class _Choice(nn.Module):
    """The selector among fixed rules. Its inputs are embeddings, and its concepts are hard."""

    def __init__(self, model: CMR) -> None:
        super().__init__()
        self.selector = model.selector
        self._roles = model.roles()
        self._model = [model]  # in a list, or its parameters would be trained too

    def forward(self, batch: Batch) -> tuple[Tensor, Selection]:
        (model,) = self._model
        with torch.autocast(batch.concepts.device.type, enabled=False):
            logits = self.selector(batch.concepts, batch.inputs)
            fires = model.fires(batch.concepts, self._roles)
            return logits, model.slots.select(batch.concepts, fires, logits, batch.tasks)

    def loss(self, batch: Batch) -> Tensor:
        """Where no rule has the label's value there is nothing to learn: all count as right."""
        (model,), (logits, chosen) = self._model, self(batch)
        own = model.unguarded(logits)
        right = (chosen.fires == batch.tasks[..., None]) & (own > -math.inf)
        right |= ~right.any(-1, keepdim=True)
        losses = own.logsumexp(-1) - own.masked_fill(~right, -math.inf).logsumexp(-1)
        return model.weighted(
            model.guarded(losses, logits, chosen, batch.tasks), batch.tasks
        ).mean()

    def brier_score(self, batch: Batch) -> Tensor:
        (model,) = self._model
        yes = model.chances(*self(batch))
        return model.weighted((yes - batch.tasks).square(), batch.tasks).mean()


@torch.no_grad()
def _encoded(model: CMR, examples: Examples) -> Examples:
    """What the selector sees of each example in training."""
    parts = []
    for batch in in_order(examples, model.settings, model.device):
        logits, embedding = model.encode(batch.inputs)
        if embedding is None or model.selector.from_embedding is None:
            embedding = logits[:, :0]
        parts.append((embedding.cpu(), model.training_concepts(logits, batch).cpu()))
    embeddings, concepts = map(torch.cat, zip(*parts, strict=True))
    return Examples(embeddings, concepts, examples.tasks, examples.rows)
