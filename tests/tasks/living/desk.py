"""A model on made-up evidence, whose teacher confuses two of three classes, as its users work on it."""

import io

import numpy as np
import pytest

from acclimate.core.learning.predictions import Selection
from acclimate.tasks.datasets import datasets, label_tables
from acclimate.tasks.jobs import jobs, lifecycle
from acclimate.tasks.labelling import answer_tables, answering, batches, submitting
from acclimate.tasks.labelling.answering import Search
from acclimate.tasks.models import measurements, models, predictions, versions
from acclimate.tasks.models.answers import Person
from acclimate.tasks.models.publishing import publish
from benchmarks import made_up
from benchmarks.made_up import truth

ADA, BOB = Person("ada"), Person("bob")
SOURCE, TARGET = made_up.images(30, 3, "source"), made_up.images(450, 3, "target")
SHAPE = {"width": 24, "networks": 1, "noise": 0.7, "swapped": ["class 0", "class 1"]}
ON_BOTH = pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)


class Desk:
    """One model, as its users work on it."""

    def __init__(self, workspace, evidence):
        self.workspace, self.evidence = workspace, evidence
        self.source_id, self.target_id = self.add(SOURCE, "source"), self.add(TARGET, "target")
        self.job = self.run()
        self.id = self.job.model_id

    def add(self, images, kind):
        with self.workspace.transaction() as session:
            return datasets.add_stored(session, images, kind, kind)

    def run(self, **request):
        job = submitting.submit(self.workspace, self.source_id, self.target_id, **request)
        publish(lifecycle.claim(self.workspace, job.id), self.evidence)
        return self.version(job.id)

    def version(self, version_id):
        return measurements.with_measurement(self.workspace, jobs.get(self.workspace, version_id))

    def model(self):
        return models.get(self.workspace, self.id)

    def images(self, version_id=None):
        opened = predictions.of_version if version_id else predictions.of_model
        return predictions.browse(
            opened(self.workspace, version_id or self.id), Selection(sort="path"), limit=999
        ).items

    def accuracy(self, version_id=None):
        return np.mean([each.label == truth(each.path) for each in self.images(version_id)])

    def teach(self, count, person=ADA):
        question, asked = batches.ask(self.workspace, self.id, person), []
        for _ in range(count):
            asked.append(image := question.image)
            question = batches.answer_question(self.workspace, self.id, {image.sha256: truth(image.path)}, person)
        return asked

    def answer_batch(self, purpose, person=ADA, **options):
        batch = batches.deal(self.workspace, self.id, person, purpose, **options)
        labels = {each.image.sha256: truth(each.image.path) for each in batch.waiting}
        assert not batches.answer(self.workspace, batch.id, labels, person).waiting
        return [each.image for each in batch.images]

    def upload(self, images, label=truth):
        rows = "".join(f"{each.path},{label(each.path)}\n" for each in images)
        return label_tables.add(self.workspace, io.BytesIO(f"path,label\n{rows}".encode()), "labels.csv").id

    def table(self, images, purpose, label=truth, person=ADA):
        return answer_tables.add(self.workspace, self.target_id, self.upload(images, label), purpose, person)

    def answers(self, person=ADA, **search):
        return answering.browse(self.workspace, self.id, person, Search(**search), limit=999).items

    def save(self):
        return self.version(versions.save(self.workspace, self.id))


def wrong(path):
    return f"class {(int(truth(path)[-1]) + 1) % 3}"
