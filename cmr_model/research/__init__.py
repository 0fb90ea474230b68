"""The papers behind the product: their experiments, SENN, and the audit of explanations."""
