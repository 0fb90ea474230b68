"""Learners, which make the parts of a model: a search for rule lists, and training by gradient."""
