"""Formulas, and the passes over them: evaluation, printing and encoding."""
