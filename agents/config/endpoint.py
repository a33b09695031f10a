"""The connection settings of a model, which its database row supplies and the model clients read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Endpoint:
    """The field names are keys in the stored input of a model step."""

    provider: str
    base_url: str
    model_id: str
    silence_seconds: int = 120  # The read timeout.
    # Recorded with each step, so that a stored request is rebuilt as it was sent. Version 1 has no vendor adaptations.
    request_version: int = 2
