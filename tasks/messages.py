"""What a worker and its training process tell each other, through files in one folder."""

from pydantic import TypeAdapter

from core.job import Epoch, Job, Progress
from tasks.errors import Problem

JOB_FILE = "job.json"
EVENTS_FILE = "events.jsonl"
OUT_FOLDER = "out"

Event = Progress | Epoch | Problem

JOB = TypeAdapter(Job)
EVENT: TypeAdapter[Event] = TypeAdapter(Event)
