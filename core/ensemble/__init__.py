"""Trains the candidates, and combines them into one teacher."""
