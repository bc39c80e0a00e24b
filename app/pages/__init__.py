"""The Gradio pages."""

import gradio as gr
from fastapi import FastAPI

from tasks import jobs
from tasks.workspace import Workspace


def mount(api: FastAPI, workspace: Workspace) -> FastAPI:
    """Serve the pages at `/`. Routes added to `api` after this are never reached."""

    def job_rows() -> list[list[str]]:
        return [[job.source_name, job.target_name, job.status] for job in jobs.browse(workspace).items]

    with gr.Blocks(title="Acclimate", analytics_enabled=False) as site:
        gr.Markdown("# Acclimate")
        table = gr.Dataframe(headers=["Source", "Target", "Status"], datatype="str", label="Jobs", interactive=False)
        site.load(job_rows, outputs=table)
    app: FastAPI = gr.mount_gradio_app(
        api, site, "/", show_error=False, run_history=False, footer_links=[], ssr_mode=False
    )
    return app
