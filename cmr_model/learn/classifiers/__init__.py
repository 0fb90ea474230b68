"""Learners whose selector is a classifier: boosted trees, imported trees, or given scores."""
