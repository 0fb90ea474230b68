"""Proofs and attacks for every input near a given one, and training towards such proofs."""
