"""Tuning settings on a dev set, and comparing methods on a test set."""
