"""Matching, metrics, error types, slices and comparison."""
