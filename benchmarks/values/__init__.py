"""The logs, true values and scores behind `benchmarks.state_values`."""
