"""Inference: audio -> segments -> model outputs -> speaker normalization -> spans."""
