"""Calibration models."""
