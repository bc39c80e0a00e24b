"""Runs an exported model. Imports no torch."""
