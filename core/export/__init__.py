"""One ONNX file from a version, and the check that it is the same model. Only `tracing` needs torch."""
