"""Waveform transforms, synthetic noise, and the random chain that combines them."""
