"""People, their passwords, tokens and projects."""
