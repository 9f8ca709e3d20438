"""Metrics, calibration and generator quality."""
