"""The cmr-verify command."""
