"""Waiting for another thread or process."""

from tenacity import Retrying, retry_if_not_result, stop_after_delay, wait_incrementing


def until(condition, seconds=400):
    """Return the first true value of `condition()`. It asks less and less often, since asking takes the cores too."""
    pauses = wait_incrementing(start=0.05, increment=0.05, max=0.5)
    return Retrying(retry=retry_if_not_result(bool), wait=pauses, stop=stop_after_delay(seconds))(condition)
