"""Asking people about a model's images, and taking their answers and tables."""
