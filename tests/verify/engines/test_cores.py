import random

from cmr_verify.deadline import NEVER
from cmr_verify.engines.base import Unsat
from cmr_verify.engines.cores import shrink


def test_strides_give_what_dropping_one_by_one_gives():
    chance = random.Random(0)
    for _ in range(200):
        candidates = list(range(chance.randint(4, 60)))
        clashes = [set(chance.sample(candidates, chance.randint(0, 4))) for _ in range(3)]

        def solve(goals, deadline, clashes=clashes):
            return Unsat(goals) if any(clash <= set(goals) for clash in clashes) else None

        kept = list(candidates)
        for candidate in reversed(candidates):
            if solve(fewer := [each for each in kept if each != candidate], NEVER):
                kept = fewer
        assert shrink(solve, [], candidates, NEVER) == (kept, True)
