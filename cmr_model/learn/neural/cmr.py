"""The Concept-based Memory Reasoner (Debot et al., NeurIPS 2024) as a plain module."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cmr_model.core.samples import Batch
from cmr_model.core.settings import Settings
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.encoders.calling import run_encoder
from cmr_model.learn.neural.concepts import ConceptDecoder
from cmr_model.learn.neural.guards import Selection
from cmr_model.learn.neural.hardening import batch_statistics, worst_logits
from cmr_model.learn.neural.likelihood import expected_firing, log_likelihood, sum_over_concepts
from cmr_model.learn.neural.memory import RuleMemory
from cmr_model.learn.neural.selector import SelectorNetwork
from cmr_model.learn.neural.slots import Role, Slots
from cmr_model.model.perceivers import CERTAIN, NOT_FINITE
from cmr_model.torch_state import strict_float32
from cmr_verify import InputError

_NOTHING = -1e30  # a logit with no chance; unlike -inf, it leaves gradients finite


@dataclass(frozen=True)
class Objective:
    """The parts of the loss that are chosen from the training data."""

    beta: float = 1.0
    label_noise: float = 0.0
    class_weights: Tensor | None = None  # [2, T]: of negative and of positive examples
    concept_weights: Tensor | None = None  # [C]: in the regulariser


class Outputs(NamedTuple):
    """What the model makes of a batch."""

    concepts: Tensor  # [B, C] bool
    slots: Tensor  # [B, T], the selected slot
    tasks: Tensor  # [B, T] bool: the selected rule fires
    scores: Tensor  # [B, T], eq. 9: for ranking, never for deciding
    fires: Tensor  # [B, T, R] bool
    logits: Tensor  # [B, T, R], of the selector; -inf where the slot is inactive or ruled out
    probabilities: Tensor  # [B, C], of the concepts


class CMR(nn.Module):
    """Predicts concepts, selects one rule a task from a memory, and evaluates it on them.

    This is the form that trains and that `torch.export` traces. The memory starts empty: see
    `Reasoner.seed`, or `open_slots` at random.

    Args:
        vocabulary: The names of the concepts, groups and tasks.
        encoder: Maps inputs to concept logits, or to those and an embedding. Without one, the
            inputs are the concepts.
        settings: How it is built and trained.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        encoder: nn.Module | None = None,
        settings: Settings | None = None,
    ) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.settings = settings = settings or Settings()
        self.objective = Objective(settings.beta or 1.0, settings.label_noise or 0.0)
        tasks, concepts = len(vocabulary.tasks), len(vocabulary.concepts)
        hidden = vocabulary.hidden(settings.hide)
        visible = [column for column in range(concepts) if column not in hidden]
        self.progress = 1.0  # the share of training that is done; `robust` grows with it
        self.encoder = encoder
        self.concepts = ConceptDecoder(vocabulary)
        self.memory = RuleMemory(tasks, 1, concepts, settings.width)
        self.slots = Slots(tasks, 1, concepts)
        self.slots.banned[:, sorted(hidden), : Role.IRRELEVANT] = True
        self.selector = SelectorNetwork(
            tasks,
            1,
            columns=[] if settings.selector == "embedding" else visible,
            embedding=settings.selector in ("embedding", "both"),
            width=settings.width,
        )

    @property
    def device(self) -> torch.device:
        """Where the model is."""
        return self.slots.ids.device

    @property
    def prototypes(self) -> bool:
        """Whether the regulariser makes each rule state all that its examples share.

        By default not for rules seeded from a table, whose rows share dozens of literals by chance.
        """
        if self.settings.prototypes is None:
            return self.encoder is not None or self.settings.start == "random"
        return self.settings.prototypes

    def configure(self, settings: Settings) -> None:
        """Change how the model is trained from now on."""
        self.settings = settings
        given = {name: getattr(settings, name) for name in ("beta", "label_noise")}
        self.objective = replace(
            self.objective, **{k: v for k, v in given.items() if v is not None}
        )

    # Deciding

    @torch.no_grad()
    def forward(self, inputs: Any, known: Tensor | None = None) -> Outputs:
        """Decide as the exported theory does: hard concepts, the top rule, its truth value.

        `known` overrides concepts where it is not NaN. Call `eval()` first, as with any module.
        """
        return self.observe(inputs, known)[0]

    @torch.no_grad()
    def observe(
        self,
        inputs: Any,
        known: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> tuple[Outputs, Selection, Tensor]:
        """`forward`, with what the guards did and the logits before their mask.

        Given `labels`, guards that name tasks read those, as they do in training.
        """
        self.require_float32()
        _require(self.slots.active.any(1).all(), "a task has no rule yet", "train the model first")
        with strict_float32(self.device):
            concept_logits, embedding = self.encode(inputs)
            concepts = self.concepts(concept_logits, known)
            logits = self.selector.decide(concepts, embedding)
            _require((concept_logits.isfinite().all() & logits.isfinite().all()), *NOT_FINITE)
            roles = self.roles()
            chosen = self.slots.select(concepts, self.fires(concepts, roles), logits, labels)
            soft = self.concepts.probabilities(concept_logits, known)
            scores = self.scores(soft, roles, logits, chosen)
        masked = logits.masked_fill(~chosen.allowed, -math.inf)
        said = chosen.slots, chosen.tasks, scores, chosen.fires, masked
        return Outputs(concepts.bool(), *said, soft), chosen, logits

    def scores(self, soft: Tensor, roles: Tensor, logits: Tensor, chosen: Selection) -> Tensor:
        """Eq. 9 over the rules of priority 0, and the decision itself where a guard settles it."""
        firing = expected_firing(soft, roles == Role.POSITIVE, roles == Role.NEGATIVE)
        scores = (self.unguarded(logits).softmax(-1) * (firing * self.slots.live)).sum(-1)
        return scores.where(~chosen.settled, chosen.tasks.float())

    def unguarded(self, logits: Tensor) -> Tensor:
        """The logits of a task's own choice between a rule and no, in a class set too."""
        options = self.slots.free
        for classes in self.slots.guards.class_sets:
            options[classes] |= (self.slots.active & self.slots.never)[classes]
        return logits.masked_fill(~options, -math.inf)

    def require_float32(self) -> None:
        """Refuse a model that was cast: a proof allows for the rounding of float32 and no other."""
        for weights in (*self.selector.parameters(), *self.memory.parameters()):
            if weights.dtype != torch.float32:
                fact = f"the rules and the selector must be in float32, not {weights.dtype}"
                raise InputError(fact, "load the run again, and cast no more than the encoder")

    def roles(self) -> Tensor:
        """`[T, R, C]`: the crisp `Role` of each concept in each rule."""
        logits = self.memory.exact().masked_fill(~self.slots.allowed().cpu(), -math.inf)
        _require(~logits.isnan().any(), "the rule memory holds NaN, so it decodes to no rules")
        return logits.argmax(-1).to(self.device)

    def fires(self, concepts: Tensor, roles: Tensor) -> Tensor:
        """`[B, T, R]`: whether each rule with these `roles` is true of the hard concepts."""
        positive, negative = (roles == Role.POSITIVE).float(), (roles == Role.NEGATIVE).float()
        return (sum_over_concepts(concepts, negative, positive) == 0) & self.slots.live

    def encode(self, inputs: Any) -> tuple[Tensor, Tensor | None]:
        """Concept logits and any embedding, in float32."""
        if self.encoder is None:
            logits, embedding = CERTAIN * (2 * inputs.float() - 1), None
        else:
            logits, embedding = run_encoder(self.encoder, inputs)
        if logits.shape[1:] != (len(self.vocabulary.concepts),):
            raise InputError(
                f"the encoder gives logits of shape {list(logits.shape)}, "
                f"but there are {len(self.vocabulary.concepts)} concepts"
            )
        return logits.float(), None if embedding is None else embedding.flatten(1).float()

    # Learning

    def loss(self, batch: Batch) -> Tensor:
        """The negative of eq. 10, averaged over the batch. Missing labels add nothing."""
        with batch_statistics(self.encoder if self.settings.robust else None) as statistics:
            concept_logits, embedding = self.encode(batch.inputs)
        objective = self.objective
        with torch.autocast(self.device.type, enabled=False):  # mixed precision is for the encoder
            concepts = self.training_concepts(concept_logits, batch)
            logits, role_logits = (
                self.selector(concepts, embedding),
                self.slots.constrain(self.memory()),
            )
            weights = objective.concept_weights
            likelihood = log_likelihood(
                concepts,
                batch.tasks,
                self.unguarded(logits).log_softmax(-1),
                role_logits,
                never=self.slots.never,
                beta=objective.beta,
                prototypes=self.prototypes,
                concept_weights=None if weights is None else weights.to(self.device),
                label_noise=objective.label_noise,
            )
            losses = -likelihood
            if self.slots.guards.plan is not None:
                fires = self.fires(concepts, role_logits.argmax(-1))
                chosen = self.slots.select(concepts, fires, logits, batch.tasks)
                losses = self.guarded(losses, logits, chosen, batch.tasks)
            loss = self.weighted(losses, batch.tasks)
            if self.encoder is not None:
                loss = loss + self.concepts.loss(concept_logits, batch.concepts)
            if radius := self.settings.robust:
                worst = worst_logits(
                    self.encoder,
                    self.concepts,
                    radius,
                    self.progress,
                    batch,
                    concept_logits,
                    statistics,
                )
                loss = loss + self.concepts.loss(worst, batch.concepts)
        return loss.mean()

    def guarded(self, losses: Tensor, logits: Tensor, chosen: Selection, labels: Tensor) -> Tensor:
        """The `[B, T]` losses of a model with guards.

        Where a guard acts the rules have nothing to learn, so a label that it rules out costs
        nothing. In a class set, the selector also learns to choose among the candidates.
        """
        losses = losses.masked_fill(chosen.settled, 0)
        for classes in self.slots.guards.class_sets:
            allowed = chosen.allowed[:, classes]
            surprise = -_among(logits[:, classes], allowed)
            losses[:, classes] += surprise.where((labels[:, classes] == 1) & allowed.any(2), 0)
        return losses

    def chances(self, logits: Tensor, chosen: Selection) -> Tensor:
        """`[B, T]`: of a yes, if the selector drew among the allowed rules by its softmax."""
        yes = (logits.masked_fill(~chosen.allowed, _NOTHING).softmax(-1) * chosen.fires).sum(-1)
        for classes in self.slots.guards.class_sets:
            allowed = chosen.allowed[:, classes]
            yes[:, classes] = _among(logits[:, classes], allowed).exp() * allowed.any(2)
        return yes

    def validation_loss(self, batch: Batch) -> Tensor:
        """The Brier score of the model as deployed: predicted concepts and crisp rules.

        It is bounded. Under `loss`, a few confident mistakes would outweigh all other held-out
        examples, the more so the crisper the model, and an early epoch would always look best.
        """
        outputs, chosen, logits = self.observe(batch.inputs)
        yes = self.chances(logits, chosen)
        concepts = (outputs.probabilities - batch.concepts).square().nansum(1)
        losses: Tensor = concepts + self.weighted((yes - batch.tasks).square(), batch.tasks)
        return losses.mean()

    def training_concepts(self, logits: Tensor, batch: Batch) -> Tensor:
        """The hard concepts that rules learn from: labels, and predictions where there are none."""
        if self.encoder is None:
            return (logits > 0).float()
        concepts: Tensor = self.concepts(logits.detach(), self.taught(batch))
        return concepts

    def taught(self, batch: Batch) -> Tensor | None:
        """The labels that stand in for predicted concepts in training, if any do."""
        return None if self.encoder is None or self.settings.predicted_concepts else batch.concepts

    def weighted(self, losses: Tensor, labels: Tensor) -> Tensor:
        """Each example's sum of `[B, T]` losses, by the weights of the classes and of the task."""
        if self.objective.class_weights is not None:
            negative, positive = self.objective.class_weights.to(self.device)
            losses = losses * torch.where(labels == 1, positive, negative)
        return self.settings.task_weight * losses.masked_fill(labels.isnan(), 0).sum(1)

    # The memory

    def reserve(self, capacity: int) -> None:
        """Have at least this many slots a task. Growing replaces parameters, so optimise after."""
        if (extra := capacity - self.slots.capacity) > 0:
            for part in (self.memory, self.selector, self.slots):
                part.grow(extra)

    def open_slot(self, task: int, never: bool = False) -> int:
        """Activate a new, randomly initialised slot."""
        self.reserve(self.slots.used(task) + 1)
        return self.slots.open(task, never)

    def open_slots(self, rules: int) -> None:
        """The paper's start: this many more random rules for every task."""
        self.reserve(int(self.slots.ids.max()) + rules)
        for task in range(len(self.vocabulary.tasks)):
            for _ in range(rules):
                self.slots.open(task)

    def write(self, task: int, slot: int, roles: Tensor) -> None:
        """Make a slot decode to these roles, just firmly enough that the likelihood is near 1."""
        margin = 2 + math.log(max(self.objective.beta, 1) * len(roles))
        self.memory.steer(task, slot, margin * nn.functional.one_hot(roles.long(), 3))


def _require(condition: Tensor, fact: str, hint: str | None = None) -> None:
    """An exported program cannot raise our errors, and asserts instead."""
    if torch.compiler.is_exporting():
        torch._assert_async(condition, fact)
    elif not condition:
        raise InputError(fact, hint)


def _among(logits: Tensor, candidates: Tensor) -> Tensor:
    """`[B, classes]`: the log-probability of each class, from one softmax over all candidates."""
    return logits.masked_fill(~candidates, _NOTHING).logsumexp(2).log_softmax(1)
