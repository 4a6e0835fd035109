"""One structured call to a language model, through pydantic-ai."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_ai import Agent, exceptions
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model, infer_model
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.settings import ModelSettings

from dispatcher.board.rules.artifacts import artifact_name
from dispatcher.errors import Fail, Retry

#: Takes a response's usage, and the seconds for which the call ran.
OnUsage = Callable[[object, float], None]

_NO_INPUT = "There are no input artifacts. Follow your instructions."
_WILL_NOT_MEND = (
    exceptions.ModelRequestRejectedError,
    exceptions.ModelQuotaExceededError,
    exceptions.UserError,
)


class ModelOutputError(Exception):
    """The model's answer did not fit the published type. The attempt fails and may be retried."""


class _Metered(WrapperModel):
    """Reports each response before it is validated: a useless answer has been paid for too."""

    def __init__(self, wrapped: Model, on_usage: OnUsage) -> None:
        super().__init__(wrapped)
        self._on_usage = on_usage

    async def request(self, *args: Any, **kwargs: Any) -> ModelResponse:
        started = time.monotonic()
        response = await super().request(*args, **kwargs)
        self._on_usage(response.usage, time.monotonic() - started)
        return response


class Runner:
    """Turns input artifacts into one output artifact, by an agent's instructions."""

    def __init__(
        self, name: str, model: object, instructions: str, outputs: Sequence[type[BaseModel]]
    ) -> None:
        self._model: Model | str
        if isinstance(model, Model):
            self._model, self.model_name = model, f"{model.system}/{model.model_name}"
        else:
            self._model, self.model_name = _model_id(name, model), str(model)
        self._outputs = " or ".join(artifact_name(output) for output in outputs)
        self._agent: Agent[None, BaseModel] = Agent(
            name=name,
            instructions=instructions,
            output_type=list(outputs),
            # The task's retries are the only ones, so that every try is seen and limited.
            retries=0,
            # The input differs on every call, so only what comes before it is worth caching.
            model_settings=ModelSettings(cache={"messages": False}),
        )

    async def run(self, inputs: Sequence[BaseModel], on_usage: OnUsage) -> BaseModel:
        prompt = "\n".join(f"{artifact_name(type(i))}: {i.model_dump_json()}" for i in inputs)
        try:
            model = _Metered(self._connect(), on_usage)
            return (await self._agent.run(prompt or _NO_INPUT, model=model)).output
        except _WILL_NOT_MEND as error:
            raise Fail(f"The call to {self.model_name} cannot succeed as it is: {error}") from error
        except exceptions.ModelAPIError as error:
            if error.retry_after is None:
                raise
            raise Retry(str(error), after=error.retry_after) from error
        except exceptions.UnexpectedModelBehavior as error:
            raise ModelOutputError(
                f"The answer of {self.model_name} is not a valid {self._outputs}: {_misfit(error)}"
            ) from error

    def _connect(self) -> Model:
        # Not before the first run: a scheduler or `dispatcher check` has no need of the API key.
        if isinstance(self._model, str):
            self._model = infer_model(self._model)
            client = getattr(self._model, "client", None)
            if client is not None and hasattr(client, "max_retries"):
                # The provider's client would wait out a rate limit while holding a worker's slot.
                client.max_retries = 0
        return self._model


def _model_id(agent: str, model: object) -> str:
    provider, _, name = model.partition("/") if isinstance(model, str) else ("", "", "")
    if not provider or not name:
        raise ValueError(
            f"Agent {agent!r}: the model must be text such as 'openai/gpt-4.1' (provider/name),"
            f" or a pydantic-ai Model; got {model!r}."
        )
    try:
        infer_provider_class(provider)
    except ValueError:
        raise ValueError(
            f"Agent {agent!r}: pydantic-ai knows no provider {provider!r}. For an OpenAI-compatible"
            f" server, write 'openai/{model}' and set OPENAI_BASE_URL."
        ) from None
    # Chat completions are what compatible servers speak; few have OpenAI's newer Responses API.
    return f"{'openai-chat' if provider == 'openai' else provider}:{name}"


def _misfit(error: exceptions.UnexpectedModelBehavior) -> str:
    cause = error.__cause__
    while cause is not None and not isinstance(cause, ValidationError):
        cause = cause.__cause__
    if cause is None:
        return f"it gave no structured output ({error.message})"
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'the whole'}: {problem['msg']}"
        for problem in cause.errors()
    )
