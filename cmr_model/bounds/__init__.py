"""Bounds on what an encoder can give for any input near a given one."""
