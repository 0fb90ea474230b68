"""Readers of tables, arrays and public data sets."""
