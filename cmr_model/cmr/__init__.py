"""The Concept-based Memory Reasoner."""
