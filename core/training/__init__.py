"""The one training loop, and what it runs on: rows, views and recipes."""
