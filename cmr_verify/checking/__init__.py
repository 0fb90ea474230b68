"""From statements and engines to verdicts and witnesses."""
