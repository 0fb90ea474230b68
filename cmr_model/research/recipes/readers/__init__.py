"""The data sets of the recipes, read from their published files."""
