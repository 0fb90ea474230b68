"""Training by gradient: the CMR as a torch module, its likelihood, and the loop."""
