"""The search for a rule list. It needs no torch."""
