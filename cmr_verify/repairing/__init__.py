"""Repair: the fewest role edits that make the properties hold."""
