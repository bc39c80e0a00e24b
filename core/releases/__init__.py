"""What earlier releases stored, read as today's evidence and versions. It needs no torch."""
