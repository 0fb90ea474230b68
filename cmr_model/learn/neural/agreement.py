"""What guards teach about concepts that have no label.

If a review is positive, and a guard says that bad food without praise makes it negative, then its
concepts are probably not those. So class labels and a specification together label concepts.
"""

import torch
from torch import Tensor

from cmr_model.model.deciding import Bodies
from cmr_verify import Rulebook

_TINY = 1e-6


class Agreement:
    """The negative log-chance that no guard of a `rulebook` overrules a row's labels.

    A guard's literals are taken as independent, which is close enough for a loss.
    """

    def __init__(self, rulebook: Rulebook, device: torch.device) -> None:
        guards, tasks = [], {task.name: at for at, task in enumerate(rulebook.tasks)}
        for unit in rulebook.units:
            for task in unit:
                guards += [(veto, tasks[task.name], 1) for veto in task.vetoes]
                musts = (rule for rule in task.rules if rule.priority > 0 and not rule.never)
                guards += [(rule, tasks[task.name], 0) for rule in musts]
        weights = Bodies.of([rule for rule, _, _ in guards], rulebook.position).weights
        self._weights = torch.tensor(weights, device=device)
        # Each guard's task, and the label of that task which it would overrule.
        places = torch.tensor([guard[1:] for guard in guards], dtype=torch.long, device=device)
        self._tasks, self._overruled = places.view(-1, 2).T

    def __bool__(self) -> bool:
        return bool(len(self._tasks))

    def __call__(self, chances: Tensor, labels: Tensor) -> Tensor:
        """For each row, from the `chances` of its concepts and the `labels` of its tasks."""
        values = torch.cat([chances, labels.nan_to_num(0.5)], 1).clamp(_TINY, 1 - _TINY)
        logs = values.log() @ self._weights.relu() + (-values).log1p() @ (-self._weights).relu()
        harmful = labels[:, self._tasks] == self._overruled
        spared: Tensor = (-logs.exp() * (1 - _TINY)).log1p() * harmful
        return -spared.sum(1)
