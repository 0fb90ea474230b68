"""The search for rules. No torch."""
