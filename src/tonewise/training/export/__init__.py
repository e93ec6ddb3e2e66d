"""Export from torch to ONNX."""
