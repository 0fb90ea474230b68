"""A run's files, deciding with a rulebook, and the proof that is bound to a model. No torch."""
