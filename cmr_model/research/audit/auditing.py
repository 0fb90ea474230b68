"""An audit from start to end: sample inputs, and search around each with every measure."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, takewhile
from typing import Any, cast

import torch

from cmr_model.core.errors import require_audit_extra
from cmr_model.core.samples import Samples
from cmr_model.learn.neural.examples import Examples
from cmr_model.reasoner import Reasoner
from cmr_model.research.audit import lipschitz
from cmr_model.research.audit.flips import Flip, FlipSearch
from cmr_model.research.audit.methods import Method, faithfulness, methods_for
from cmr_model.research.audit.report import SEARCHES, Audit, Pair, Stability
from cmr_model.research.audit.settings import AuditSettings
from cmr_model.research.audit.subjects import SUBJECTS, CmrSubject, Subject
from cmr_model.research.senn.explainer import SelfExplainer
from cmr_model.rule_list import RuleListModel
from cmr_model.torch_state import seeded
from cmr_verify import InputError
from cmr_verify.toolkit import counted

_log = logging.getLogger(__name__)


@torch.no_grad()
def measure_stability(
    model: Reasoner | RuleListModel | SelfExplainer, inputs: Any, **settings: Any
) -> Audit:
    """Audit a model around some of the inputs: an array, or `Examples`. Labels are not used.

    Keywords are fields of `AuditSettings`. The model is left as it was.
    """
    chosen = AuditSettings(**settings)
    if isinstance(model, RuleListModel):
        model, inputs = model.as_network(), model.rows_to_decide(inputs)
    if isinstance(inputs, Samples):
        inputs = Examples.of(inputs)
    if chosen.black_box:
        require_audit_extra("a black-box search", "bayes_opt")
    if not isinstance(inputs, Examples):
        inputs = Examples.unlabelled(inputs, model.vocabulary)
    subject = SUBJECTS[model.kind](model, inputs)
    if odd := inputs.rows[~subject.inputs.flatten(1).isfinite().all(1).cpu()].tolist():
        raise InputError(f"row {odd[0]} holds NaN or an infinite number")
    methods = methods_for(subject, chosen.methods, chosen.seed)
    with seeded(chosen.seed):
        sample = sorted(torch.randperm(len(inputs))[: chosen.samples].tolist())
    usual = 0.1 * math.sqrt(math.prod(subject.shape))
    epsilon = chosen.epsilon or usual
    # A search is blind to what is much finer than its radius, so a wide one is made in stages.
    finer = takewhile(lambda radius: radius < epsilon, (usual * 10**n for n in count()))
    reach = chosen.discrete_epsilon or max(epsilon, _usual_gap(subject, sample))
    rows = {at: int(inputs.rows[at]) for at in sample}
    auditor = _Auditor(subject, chosen, rows, (*finer, epsilon), reach)
    return Audit(
        model.kind,
        chosen,
        tuple(rows.values()),
        subject.features,
        subject.unit,
        epsilon,
        reach,
        tuple(map(auditor.stability, methods)),
        dict(auditor.flips()),
    )


@dataclass(frozen=True)
class _Auditor:
    subject: Subject
    settings: AuditSettings
    rows: dict[int, int]  # by position
    radii: tuple[float, ...]  # of the continuous searches; the last is ε
    discrete_epsilon: float

    def stability(self, method: Method) -> Stability:
        subject, calls = self.subject, self.settings.calls_of(method.name)
        by_gradient = method.differentiable and not self.settings.black_box
        search = lipschitz.ascend if by_gradient else lipschitz.optimise
        how = "gradient ascent" if by_gradient else "Bayesian optimisation"
        _log.info("%s: %s around %s", method.name, how, counted(len(self.rows), "input"))
        pool = subject.inputs.unique(dim=0) if len(subject.shape) == 1 else subject.inputs
        pairs: dict[str, list[Pair]] = {name: [] for name in (*SEARCHES, "within")}
        correlations = []
        for at, task in self._cases(method):

            def explain(scaled: torch.Tensor, task: int = task) -> Any:
                return method.explain(scaled, task)

            around, searched = partial(subject.ball, at), []
            for ball in map(around, self.radii):
                with seeded(self.settings.seed, at, task):  # every method meets the same noise
                    noisy = lipschitz.shaken(ball, self.settings.noise)
                    searched.append(search(explain, ball, calls))
            among = partial(lipschitz.among, explain, calls=calls)
            results = {
                "continuous": searched,
                "discrete": [among(around(self.discrete_epsilon), pool)],
                "noise": [among(around(math.inf), noisy)],
                # The worst of the last two may lie beyond ε, and must not hide one within it.
                "within": [*searched, among(ball, pool), among(ball, noisy)],
            }
            for name, found in results.items():
                if worst := max(filter(None, found), key=lambda one: one.ratio, default=None):
                    pairs[name].append(self._pair(method, at, task, worst))
            correlations.append(faithfulness(method, subject, ball.centre[None], task))
        return Stability(
            method.name,
            how,
            method.labels,
            **{name: tuple(found) for name, found in pairs.items()},
            faithfulness=tuple(value for value in correlations if value is not None),
        )

    def flips(self) -> Iterator[tuple[str, tuple[Flip, ...]]]:
        for kind in self.subject.flipping:
            _log.info("searching for the least change that flips a %s", kind)
            search = FlipSearch(cast(CmrSubject, self.subject), kind)
            yield kind, tuple(filter(None, (search.nearest(*row) for row in self.rows.items())))

    def _cases(self, method: Method) -> Iterator[tuple[int, int]]:
        """Each input with its predicted class, or with each yes/no task."""
        names = self.subject.vocabulary
        for at in self.rows:
            if names.exclusive or method.removals is None:
                yield at, int(self.subject(self.subject.inputs[at, None]).argmax())
            else:
                yield from ((at, task) for task in range(len(names.tasks)))

    def _pair(self, method: Method, at: int, task: int, found: lipschitz.Found) -> Pair:
        both = torch.stack([self.subject.inputs[at], found.other])
        raw, explanations = self.subject.raw(both).cpu(), method.explain(both, task)[0].cpu()
        return Pair(
            self.rows[at],
            None if method.removals is None else self.subject.vocabulary.tasks[task],
            found.ratio,
            found.distance,
            (raw[0], raw[1]),
            (explanations[0], explanations[1]),
        )


def _usual_gap(subject: Subject, sample: list[int]) -> float:
    """The median distance from a sampled input to the nearest different one."""
    distances = (subject.ball(at, 0).distances(subject.inputs) for at in sample)
    gaps = [apart.min() for each in distances if len(apart := each[each > 1e-4])]
    return 1.0001 * float(torch.stack(gaps).median()) if gaps else 0.0
