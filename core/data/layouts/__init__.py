"""A source's folders, tables or file names give each image its class here."""
