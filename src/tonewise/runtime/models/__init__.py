"""Model files: the card, ONNX inference, and assembly from a packaged skeleton."""
