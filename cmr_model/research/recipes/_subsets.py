"""A problem with some of its concepts or tasks taken away."""

from collections.abc import Sequence
from dataclasses import replace

from cmr_model.core.problem import Problem
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.neural.examples import Examples
from cmr_verify import Group


def keep(
    problem: Problem[Examples], concepts: Sequence[str], tasks: Sequence[str]
) -> Problem[Examples]:
    """Only these labels. The caller supplies an encoder with as many concept logits."""
    whole = problem.vocabulary
    groups = []
    for group in whole.groups:
        members = tuple(name for name in group.concepts if name in concepts)
        if members == group.concepts:
            groups.append(group)
        elif members:  # The one true concept may be among those that are gone.
            kind = "at_most_one" if group.kind == "exactly_one" else group.kind
            groups.append(Group(group.name, kind, members))
    columns, targets = [*map(whole.concept, concepts)], [*map(whole.task, tasks)]
    train, validation, test = (
        part and replace(part, concepts=part.concepts[:, columns], tasks=part.tasks[:, targets])
        for part in (problem.train, problem.validation, problem.test)
    )
    assert train is not None
    vocabulary = Vocabulary(concepts, tasks, groups, whole.exclusive and tasks == whole.tasks)
    return replace(problem, vocabulary=vocabulary, train=train, validation=validation, test=test)
