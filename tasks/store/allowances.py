"""How long an installation waits, and how much it keeps. Light enough for every command to import."""

from pydantic import BaseModel, Field


class Allowances(BaseModel):
    cache_bytes: int = Field(20 * 10**9, ge=0, description="The size that each machine's cache is trimmed to.")
    project_bytes: int = Field(10**12, ge=0, description="A project that stores so much takes no upload or job.")
    silence_seconds: float = Field(30, ge=5, description="A worker that is silent for so long has lost its job.")
    turn_seconds: float = Field(300, ge=1, description="A job that has run for so long lets newer jobs go first.")
    stall_seconds: float = Field(1800, ge=5, description="A job that makes no progress for so long is hung.")
