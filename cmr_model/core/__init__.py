"""What every part of `cmr_model` speaks in: names, samples, predictions and scores. No torch."""
