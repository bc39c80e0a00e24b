"""What is made from a version to take away: its files, the bundle, smaller models and the labelled target."""
