"""What people touch: the pages, the REST API, the command line and the settings."""

import os

import acclimate.core  # noqa: F401  # turns off the other libraries' telemetry

# Gradio reads this on import, and child processes inherit it.
os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
