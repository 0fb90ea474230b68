"""A rulebook as formulas, for the solvers. Replay and the naive engine use none of it."""
