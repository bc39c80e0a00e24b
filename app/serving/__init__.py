"""`acclimate serve-model`: one exported model over HTTP. Imports neither torch nor anything of the pages or the queue."""
