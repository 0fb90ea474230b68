"""A recipe's encoder as a plain classifier: a softmax on its embedding, on the same schedule."""

import time

import torch
from common import Results, parser, schedule_of
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from cmr_model import Batch, Examples
from cmr_model.core.problem import Problem
from cmr_model.encoders.builtin import build_encoder
from cmr_model.learn.neural.loop import train
from cmr_model.research.recipes.catalogue import prepare_recipe
from cmr_model.torch_state import seeded


class Classifier(nn.Module):
    def __init__(self, problem: Problem[Examples]) -> None:
        super().__init__()
        assert problem.encoder is not None
        self.encoder = build_encoder(problem.encoder)
        size = self.encoder.eval()(problem.train[0].inputs[None])[1].shape[1]
        self.head = nn.Linear(size, len(problem.vocabulary.tasks))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.encoder(inputs)[1])

    def loss(self, batch: Batch) -> Tensor:
        return cross_entropy(self(batch.inputs), batch.tasks.argmax(1))

    @torch.no_grad()
    def accuracy(self, examples: Examples | None) -> float:
        assert examples is not None
        batches = examples.batches(torch.arange(len(examples)).split(256))
        right = [self(batch.inputs).argmax(1) == batch.tasks.argmax(1) for batch in batches]
        return 100 * float(torch.cat(right).double().mean())


def main() -> None:
    options = parser(__doc__)
    options.add_argument("recipe", choices=["gtsrb"])
    args = options.parse_args()
    results = Results(f"classifier-{args.recipe}")
    for seed in args.seeds:
        start = time.process_time()
        problem = prepare_recipe(args.recipe, args.data_dir, seed)
        with seeded(seed):
            network = Classifier(problem)
        train(network, problem.train, problem.validation, schedule_of(problem, seed))
        figures = {
            "accuracy": network.accuracy(problem.test),
            "validation accuracy": network.accuracy(problem.validation),
            "CPU seconds": time.process_time() - start,
        }
        results.add("Plain classifier", seed, figures)
    results.show()


if __name__ == "__main__":
    main()
