"""General-purpose utilities with no knowledge of audio or models."""
