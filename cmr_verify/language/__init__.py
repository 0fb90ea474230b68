"""Property files: text to tokens, to syntax, to formulas."""
