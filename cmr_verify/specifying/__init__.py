"""A specification as a model meets it: in training, on one row, and near one row."""
