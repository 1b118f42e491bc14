"""The harness: it owns the splits, runs and scores models, and reports the results."""
