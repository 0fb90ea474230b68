"""Questions about a rulebook as a whole."""
