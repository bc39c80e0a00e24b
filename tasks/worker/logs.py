"""One form for the log lines of every process. A line about a job holds `job=<id>`."""

import logging


def start_logging(prefix: str = "") -> None:
    logging.basicConfig(format=f"%(asctime)s %(levelname)s {prefix}%(message)s")
    logging.getLogger("acclimate").setLevel(logging.INFO)
    logging.captureWarnings(True)
