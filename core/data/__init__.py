"""Folders and archives in, validated image sets and pixels out. Imports no torch."""
