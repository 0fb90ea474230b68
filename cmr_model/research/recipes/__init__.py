"""The experiments of the CMR paper. A module reads one data set, and states its problems."""
