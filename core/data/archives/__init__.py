"""Folders, archives and shards become one listing of files here."""
