"""What the commands do. `app.cli` only declares them."""
