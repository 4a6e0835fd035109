"""The shepherd's settings, from `SHEPHERD_*`."""

from typing import Literal

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from dispatcher import Cadence


class ShepherdSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SHEPHERD_", env_ignore_empty=True, hide_input_in_errors=True
    )

    #: As owner/name. Without one the shepherd is not scheduled.
    repository: str | None = Field(default=None, pattern=r"^[\w.-]+/[\w.-]+$")
    api_url: str = Field(default="https://api.github.com", pattern=r"^https?://")
    token: SecretStr | None = None
    merge: bool = False
    merge_method: Literal["merge", "squash", "rebase"] = "merge"
    #: Whether a webhook wakes the shepherd on pushes and reviews.
    webhook: bool = False

    @property
    def cadence(self) -> Cadence:
        # With a webhook an idle wake only makes up for a lost delivery, so it can be rare.
        return Cadence(idle_ladder=["4m", "1h", "4h"]) if self.webhook else Cadence()
