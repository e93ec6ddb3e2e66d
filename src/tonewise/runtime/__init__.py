"""The inference pipeline, from audio to spans. It does not import torch."""
