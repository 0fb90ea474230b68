"""One training loop for every model, and the folder it leaves."""
