"""The paper's experiments: each module has `prepare(data_dir, seed) -> Problem[Examples]`."""
