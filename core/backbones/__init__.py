"""Pretrained networks, their masked views, and the cache of their features."""
