"""Proofs and attacks for every input near a given one."""
