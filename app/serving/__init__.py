"""`acclimate serve-model`: one exported model over HTTP. It needs no torch, Gradio or Celery."""
