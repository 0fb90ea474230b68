"""Small problems whose right rules are known."""

import torch
from torch import nn

from cmr_model import Examples, Reasoner, Vocabulary
from cmr_verify import Group
from cmr_verify.logic.evaluate import conforms

FRUIT = Vocabulary(
    concepts=["red", "green", "yellow", "round", "soft", "shiny"],
    tasks=["apple", "banana"],
    groups=[Group("colour", "exactly_one", ("red", "green", "yellow"))],
)
TRUE_RULES = {
    "apple": {("red", "round"), ("green", "round", "!soft")},
    "banana": {("yellow", "!round")},
}
QUICK = {"epochs": 4, "width": 16, "device": "cpu"}


def fruit(size=400, seed=0):
    """Examples whose inputs are their concepts."""
    random = torch.Generator().manual_seed(seed)
    colour = nn.functional.one_hot(torch.randint(3, (size,), generator=random), 3)
    concepts = torch.cat([colour, torch.randint(2, (size, 3), generator=random)], 1).bool()
    red, green, yellow, round_, soft, _ = concepts.T
    tasks = torch.stack([round_ & (red | green & ~soft), yellow & ~round_], 1)
    return Examples(concepts.float(), concepts, tasks)


def photos(size=400, seed=0):
    """The same fruit, with inputs that an encoder must learn to read."""
    examples = fruit(size, seed)
    noise = torch.randn(size, 6, generator=torch.Generator().manual_seed(seed))
    return Examples(
        (2 * examples.inputs - 1 + 0.1 * noise).flip(1), examples.concepts, examples.tasks
    )


class Encoder(nn.Module):
    def __init__(self, concepts=6, dropout=0.0):
        super().__init__()
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.body = nn.Sequential(nn.Linear(6, 24), nn.ReLU(), nn.Dropout(dropout))
            self.head = nn.Linear(24, concepts)

    def forward(self, inputs):
        embedding = self.body(inputs)
        return self.head(embedding), embedding


def trained(**settings):
    return Reasoner(FRUIT, **{**QUICK, **settings}).fit(fruit())


def seeing(encoder=None, **settings):
    """An untrained model for `photos`."""
    settings = {**QUICK, "epochs": 10, "batch_size": 32, "learning_rate": 0.02, **settings}
    return Reasoner(FRUIT, encoder or Encoder(), **settings)


def literals(rule):
    return (*rule.positive, *(f"!{concept}" for concept in rule.negative))


def rules_of(reasoner):
    return {
        task.name: {literals(rule) for rule in task.rules if not rule.never}
        for task in reasoner.rulebook.tasks
    }


def rule_id(reasoner, task, *wanted):
    return next(rule.id for rule in reasoner.rulebook.task(task).rules if literals(rule) == wanted)


def obeys_its_theory(reasoner, examples, set_concepts=None):
    rulebook = reasoner.rulebook
    decisions = list(reasoner.predict(examples, set_concepts).decisions())
    return len(decisions) == len(examples) and all(conforms(rulebook, d) for d in decisions)


def tensors(read):
    """A reader of `cmr_model.data`, made to give `Examples`."""

    def converted(*arguments, **keywords):
        result = read(*arguments, **keywords)
        if isinstance(result, tuple):
            return Examples.of(result[0]), *result[1:]
        return result.map(Examples.of)

    return converted
