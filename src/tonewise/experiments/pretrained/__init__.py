"""Building and scoring the packaged models."""
