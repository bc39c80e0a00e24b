"""Combining candidates and judging the outcome, without target labels. Imports no torch."""
