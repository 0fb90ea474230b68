"""Formulas and theories to and from other libraries."""
