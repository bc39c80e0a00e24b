"""One ONNX file from a trained model, and the check that it is the same model."""
