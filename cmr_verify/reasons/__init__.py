"""Why one decision was made, and what would change it."""
