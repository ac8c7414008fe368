"""Metrics, paired comparisons and studies."""
