"""Train a recipe with a specification enforced; score it, and certify it with the free selector."""

import time
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory

from common import ROOT, Figures, Results, parser

from cmr_model import load, train
from cmr_model.research.recipes.catalogue import prepare_recipe
from cmr_verify import certify, validate

SPECIFICATIONS = {
    "cebab": ["properties/cebab.prop", "properties/cebab_strict.prop"],
    "gtsrb": ["properties/gtsrb.prop"],
    "mnist-add": ["examples/mnist_add/right_sum.prop"],
}


def measure(recipe: str, data_dir: Path, properties: Path, seed: int, scratch: Path) -> Figures:
    """Every figure is of the run as it was saved."""
    run, proofs = scratch / "run", scratch / "certificate"
    problem = prepare_recipe(recipe, data_dir, seed)  # First, so that a cold cache is not timed.
    start = time.process_time()
    train(recipe, data_dir=data_dir, seed=seed, enforce=properties, out=run, device="cpu")
    seconds = time.process_time() - start
    certificate = certify(proofs, run / "rulebook.json", properties, strict=True)
    valid = validate(proofs, run / "rulebook.json", properties, strict=True)
    model = load(run)
    scores, tasks = model.evaluate(problem.test), model.rulebook.tasks
    return {
        "accuracy": 100 * scores.accuracy,
        "validation accuracy": 100 * model.evaluate(problem.validation).accuracy,
        "concept accuracy": 100 * scores.concept_accuracy,
        "rules": sum(not rule.never for task in tasks for rule in task.rules),
        "vetoes": sum(len(task.vetoes) for task in tasks),
        "certified": int(certificate.ok and valid.ok),
        "CPU seconds": seconds,
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("recipe", choices=SPECIFICATIONS)
    options.add_argument("--runs", type=Path, help="keep the runs in this folder")
    args = options.parse_args()
    results = Results(f"enforced-{args.recipe}")
    for seed in args.seeds:
        for name in SPECIFICATIONS[args.recipe]:
            with TemporaryDirectory() as scratch:
                figures = measure(args.recipe, args.data_dir, ROOT / name, seed, Path(scratch))
                if args.runs:
                    copytree(Path(scratch, "run"), args.runs / f"{Path(name).stem}-{seed}")
            results.add(name, seed, figures)
    results.show()


if __name__ == "__main__":
    main()
