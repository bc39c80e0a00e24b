"""What answers show of a model: its accuracy, its reliability, and whether it meets a goal. It needs only numpy."""
