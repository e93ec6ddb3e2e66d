"""Splits, leakage checks, metrics, significance tests and reports. Does not import torch."""
