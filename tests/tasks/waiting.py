"""Waiting for another thread or process."""

from tenacity import Retrying, retry_if_not_result, stop_after_delay, wait_fixed


def until(condition, seconds=400):
    """Return the first true value of `condition()`."""
    return Retrying(retry=retry_if_not_result(bool), wait=wait_fixed(0.2), stop=stop_after_delay(seconds))(condition)
