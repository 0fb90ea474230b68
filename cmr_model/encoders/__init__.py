"""Encoders: from raw inputs to embeddings and concept logits."""
