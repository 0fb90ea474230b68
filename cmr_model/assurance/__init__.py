"""What a proof leaves open: how often wrong concepts break a requirement, and when to distrust."""
