"""One ONNX file from a trained model, and the check that it is the same model."""

BACKBONE = "backbone/"
"""Starts the name of each of the backbone's nodes in the file."""
