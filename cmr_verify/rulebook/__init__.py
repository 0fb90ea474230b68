"""The rulebook: its data model and its stored forms."""
