import acclimate.core  # noqa: F401  # turns off onnxruntime's telemetry before a benchmark imports it
