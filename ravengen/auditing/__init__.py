"""Attacks, checks and the verdict on a dataset."""
