"""Timings of every command and API entry, as ratios from one run."""
