"""What people touch: the pages, the REST API, the command line and the settings."""

import os

# Gradio and the model hub's client read these on import, and child processes inherit them.
os.environ |= {"GRADIO_ANALYTICS_ENABLED": "False", "HF_HUB_DISABLE_TELEMETRY": "1"}
