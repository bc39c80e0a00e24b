"""The science. It knows nothing of the web, the queue or SQL."""

import os

# Both libraries read these once, on import, and child processes inherit them. onnxruntime's own
# disable_telemetry_events() comes too late: importing it already starts an uploader and stores a device's id.
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
# GNOME spells a SOCKS proxy so. The hub's HTTP client refuses that, and Gradio's even as it is imported.
os.environ |= {
    name: url.replace("socks://", "socks5://", 1)
    for name, url in os.environ.items()
    if name.lower().endswith("_proxy") and url.startswith("socks://")
}
