"""Label tables are read and written here."""
