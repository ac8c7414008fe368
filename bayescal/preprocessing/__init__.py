"""Preprocessing steps: scikit-learn transformers that keep labels."""
