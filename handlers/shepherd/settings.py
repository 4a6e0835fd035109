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
    def watches(self) -> bool:
        """An unchanged answer is free of GitHub's rate limit only with a token."""
        return self.token is not None and not self.webhook

    @property
    def cadence(self) -> Cadence:
        # With a webhook an idle wake only makes up for a lost delivery, so it can be rare.
        unwatched = "4h" if self.webhook else "1h"
        return Cadence.economical(max_sleep="24h" if self.watches else unwatched)
