"""Time and memory of one training step: CMR's matrix product against the broadcast form.

A step is the forward pass, the backward pass and AdamW's update of the rule memory and the
selector, on given concepts. The two forms share those modules and differ only in the likelihood;
the broadcast one is pytorch-concepts'. Each case runs in a process of its own.
"""

import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

import torch
from common import Figures, Results
from torch import Tensor

from cmr_model.core.samples import Batch
from cmr_model.core.settings import Settings
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.neural.cmr import CMR


class Size(NamedTuple):
    tasks: int = 200
    rules: int = 3
    concepts: int = 112
    batch: int = 1280


def broadcast_loss(model: CMR, batch: Batch) -> Tensor:
    from torch_concepts.nn.functional import logic_memory_reconstruction, logic_rule_eval

    roles = model.memory().softmax(-1).permute(1, 2, 0, 3)[None]  # [1, rules, concepts, tasks, 3]
    fires = logic_rule_eval(roles, batch.concepts)
    prototypes = logic_memory_reconstruction(roles, batch.concepts, batch.tasks)
    right = torch.where(batch.tasks[..., None] == 1, fires, 1 - fires)
    selection: Tensor = model.selector(batch.concepts, None).softmax(-1)
    return -((selection * right * prototypes).sum(-1) + 1e-30).log().sum(1).mean()


def measure(size: Size, broadcast: bool, steps: int) -> Figures:
    """The median of `steps` steps after a first one, and the peak memory of the whole process."""
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # Or the broadcast form's tiny products would slow it further.
    vocabulary = Vocabulary(
        [f"c{i}" for i in range(size.concepts)], [f"y{i}" for i in range(size.tasks)]
    )
    model = CMR(vocabulary, settings=Settings(prototypes=True))
    model.open_slots(size.rules)
    concepts = (torch.rand(size.batch, size.concepts) < 0.2).float()
    batch = Batch(
        concepts, concepts, torch.eye(size.tasks)[torch.randint(size.tasks, (size.batch,))]
    )
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    times = []
    for _ in range(1 + steps):
        start = time.perf_counter()
        optimiser.zero_grad()
        (broadcast_loss(model, batch) if broadcast else model.loss(batch)).backward()
        optimiser.step()
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts kilobytes.
    return {"milliseconds": 1000 * statistics.median(times[1:]), "peak MB": peak}


def main() -> None:
    base = Size()
    cases = {"broadcast": (base, True, 3), "matrix product": (base, False, 15)}
    for field, value in base._asdict().items():
        cases[f"matrix product, 10 x {field}"] = (base._replace(**{field: 10 * value}), False, 5)
    results = Results("step")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name, case in cases.items():
            results.add(name, 0, pool.submit(measure, *case).result())


if __name__ == "__main__":
    main()
