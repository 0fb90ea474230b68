"""The paper's rule intervention on MNIST+: too few rules a task, then the missing ones by hand.

Where a task has rules that are not true ones, all but one of its missing rules are added. Training
must then turn a wrong rule into that last one. The true rules play the expert and the judge; the
first round of training never sees them. Unlike the paper's, this model is seeded, selects on
concepts, and narrows each rule when training resumes: gradient descent alone leaves a literal out.
"""

from itertools import product

from common import Figures, Results, bodies, parser

from cmr_model import Reasoner
from cmr_model.core.problem import Problem
from cmr_model.research.recipes.catalogue import prepare_recipe
from cmr_verify import Rule
from cmr_verify.language.rules import format_rule

_CONCEPTS = frozenset(f"d{image}_{digit}" for image in range(2) for digit in range(10))
TRUE_RULES = [
    (f"sum_{a + b}", digits := frozenset({f"d0_{a}", f"d1_{b}"}), _CONCEPTS - digits)
    for a, b in product(range(10), repeat=2)
]


def add_missing_rules(model: Reasoner) -> int:
    """Add them, and say how many."""
    learned = bodies(model.rulebook)
    unfinished = {task for task, _, _ in learned - set(TRUE_RULES)}
    added = 0
    for task, positive, negative in (rule for rule in TRUE_RULES if rule not in learned):
        if task in unfinished:
            unfinished.remove(task)
        else:
            model.add_rule(format_rule(task, Rule(1, tuple(positive), tuple(negative))))
            added += 1
    return added


def figures(model: Reasoner, problem: Problem) -> Figures:
    assert problem.test is not None
    learned = bodies(model.rulebook)
    return {
        "true rules": len(learned & set(TRUE_RULES)),
        "other rules": len(learned - set(TRUE_RULES)),
        "accuracy": 100 * model.evaluate(problem.test).accuracy,
    }


def main() -> None:
    args = parser(__doc__).parse_args()
    results = Results("intervention")
    for seed in args.seeds:
        problem = prepare_recipe("mnist-add", args.data_dir, seed)
        model = Reasoner.for_problem(problem, seed=seed, rules=9, label_noise=0, epochs=3)
        model.fit(problem.train, problem.validation)
        results.add("before", seed, figures(model, problem))
        added = add_missing_rules(model)
        model.fit(problem.train, problem.validation, restore_best=False)
        results.add("after", seed, {**figures(model, problem), "rules added": added})
    results.show()


if __name__ == "__main__":
    main()
