"""For each row: proved for every input within epsilon, broken by one of them, or unknown.

Cheap bounds come first, then an attack on what they leave open, then dearer bounds on the rest.
"""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cmr_model.assurance.robustness import (
    BROKEN,
    IDLE,
    PROVED,
    RIGHT,
    UNKNOWN,
    Attack,
    Robustness,
    Verdicts,
)
from cmr_model.bounds.neighbourhood import Neighbourhood
from cmr_model.bounds.propagation import Bounds
from cmr_model.bounds.tracing import trace_encoder
from cmr_model.core.errors import note
from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.examples import Examples
from cmr_model.learn.neural.hardening import require_encoder
from cmr_model.robustness.attacking import Attacker
from cmr_model.robustness.judging import Judge
from cmr_model.torch_state import strict_float32
from cmr_verify import InputError, Rulebook
from cmr_verify.toolkit import Requirement

_AT_ONCE = 2**22  # numbers that the encoder computes for one batch
Rows = NDArray[np.intp]


class Prover:
    """The questions about one model on some labelled rows. The first is the right decision."""

    def __init__(
        self,
        model: CMR,
        rulebook: Rulebook,
        examples: Examples,
        required: Sequence[Requirement],
        epsilon: float,
        timeout: float | None = None,
    ) -> None:
        self.model, self.examples = model.eval(), examples
        self.encoder = require_encoder(model.encoder)
        first = next(examples.batches([torch.arange(1)])).inputs
        self.near = Neighbourhood.of(self.encoder, first, epsilon)
        if not self.near.pixels and first.ndim > 2 and first.max() > 1 and not (first % 1).any():
            note("epsilon is in the inputs' own units: only uint8 pixels count from 0 to 1")
        with torch.no_grad():
            trace = trace_encoder(self.encoder, self.near.taken(first).to(model.device))
            self.network = trace.network(self.encoder, torch.float64)
            self._in_float32 = trace.network(self.encoder, torch.float32)
        self.judge = Judge(model, rulebook, required, timeout)
        self.attacker = Attacker(self.judge, self.near, self._encode)
        self.names = [RIGHT, *(each.statement.name for each in required)]
        claims, labels = self.judge.claims, examples.concepts.numpy()
        self.claims = [claims.of_the_right_decision(examples.tasks.numpy())]
        self.claims += [claims.of_requirement(each, labels) for each in required]
        self.possible = np.ones((len(examples), len(self.judge.part)), np.bool_)

    def run(self) -> Robustness:
        idle = [[claim.is_idle for claim in each] for each in self.claims]
        status = np.where(idle, IDLE, UNKNOWN)
        attacks: list[dict[int, Attack]] = [{} for _ in self.claims]
        with torch.no_grad(), strict_float32(self.model.device):
            for effort in range(3):
                for rows, inputs in self.batches(np.flatnonzero((status == UNKNOWN).any(0))):
                    self.narrow(rows, inputs, effort)
                for question, own in enumerate(status):
                    for row in np.flatnonzero(own == UNKNOWN).tolist():
                        if self.judge.holds(self.claims[question][row], self.possible[row]):
                            own[row] = PROVED
                    if not effort:
                        attacks[question] = self.attack(question, np.flatnonzero(own == UNKNOWN))
                        own[list(attacks[question])] = BROKEN
        found = (tuple(each.values()) for each in attacks)
        decision, *requirements = map(Verdicts, self.names, status, found)
        facts = self.near.epsilon, self.near.units, "exact" if self.judge.exact else "free"
        return Robustness(*facts, self.examples.rows.numpy(), decision, tuple(requirements))

    def batches(self, rows: Rows) -> Iterator[tuple[Rows, Tensor]]:
        size = min(max(1, _AT_ONCE // self.network.size), 256)
        parts = torch.from_numpy(rows).split(size) if len(rows) else ()
        for part, batch in zip(parts, self.examples.batches(parts), strict=True):
            yield part.numpy(), self.near.taken(batch.inputs).to(self.model.device)

    def narrow(self, rows: Rows, inputs: Tensor, effort: int) -> None:
        """Rule out outcomes: by intervals, by linear bounds, or by those at their tightest."""
        outcomes, bounds = self.judge.outcomes, Bounds(self.network, self.near.box(inputs))
        if effort == 2:
            bounds.tighten()
        logits, _ = self.model.encode(inputs)
        if ((logits - bounds.logits.centre).abs() > bounds.logits.radius).any():
            raise InputError(
                "the encoder does not compute what its trace does, so nothing is proved",
                "it must take the same steps on every batch, in float32",
            )
        at, rivals, weights = outcomes.rivals(outcomes.agreeing(self.model.concepts(logits)))
        open_ = torch.from_numpy(self.possible[rows]).to(at.device)[at, rivals]
        at, rivals, weights = at[open_], rivals[open_], weights[open_].double()
        if len(at):
            lead = (bounds.quick, bounds.linear, bounds.best)[effort](weights, at)
            beaten = lead.isfinite() & (lead > outcomes.needed(bounds, weights, at, rivals))
            self.possible[rows[at[beaten].cpu().numpy()], rivals[beaten].cpu().numpy()] = False

    def attack(self, question: int, among: Rows) -> dict[int, Attack]:
        """By position, the attacks that break the claim when the model itself is run on them."""
        found, names = {}, self.model.vocabulary
        for rows, inputs in self.batches(among):
            asked = [self.claims[question][row] for row in rows]
            attacked = self.attacker.attack(inputs, asked, self.possible[rows])
            outputs = self.model(attacked)
            for at, made in enumerate(self.judge.read(outputs.slots, outputs.tasks)):
                if self.judge.fails(asked[at], made):
                    found[int(rows[at])] = Attack(
                        int(self.examples.rows[rows[at]]),
                        inputs[at].cpu().numpy(),
                        attacked[at].cpu().numpy(),
                        tuple(compress(names.concepts, outputs.concepts[at].tolist())),
                        tuple(compress(names.tasks, made.tasks)),
                    )
        return found

    def _encode(self, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        if self.judge.exact:
            return self._in_float32(inputs), None
        logits, embedding = getattr(self.encoder, "relaxed", self.encoder)(inputs.clone())
        return logits, embedding.flatten(1)
