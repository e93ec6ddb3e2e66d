"""Training of the packaged voice activity detection (VAD) model."""
