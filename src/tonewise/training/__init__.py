"""Training, calibration and export of emotion models and of the VAD. Requires torch."""
