"""The front door: a function for each command, and a `Theory` for single questions."""
