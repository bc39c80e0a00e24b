"""A model's page while its job runs."""

from unittest.mock import patch

from acclimate.app.pages.model import model_page
from acclimate.tasks.models import models


def test_a_page_that_is_drawn_just_as_its_job_ends_draws_itself_again(desk):
    before = models.summary(desk.workspace, desk.id).model_copy(update={"is_adapted": False})
    with patch.object(models, "summary", return_value=before):
        assert "data-live" in model_page(desk.workspace, desk.id, None)
