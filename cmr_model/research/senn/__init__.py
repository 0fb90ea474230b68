"""Self-explaining neural networks (Alvarez-Melis and Jaakkola, NeurIPS 2018)."""
