"""Models for the harness in `benchmarks`. Those in `simple` need no torch."""
