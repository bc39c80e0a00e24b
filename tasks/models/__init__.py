"""Models: their answers, their drafts and their versions."""
