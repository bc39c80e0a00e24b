"""A job's outcome as files for people. Imports no torch."""
