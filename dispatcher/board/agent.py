"""The agent builder. Each method changes the agent and returns it."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime, time, tzinfo
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Never,
    Self,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    cast,
    overload,
)

from pydantic import BaseModel

from dispatcher.board.agent_handler import check_handler
from dispatcher.board.plan import AgentPlan, check_on_schedule
from dispatcher.board.rules.artifacts import artifact_name
from dispatcher.board.rules.checks import check_count, to_labels
from dispatcher.board.rules.gathering import BatchSpec, JoinSpec
from dispatcher.board.rules.providers import ProviderLike, to_provider
from dispatcher.board.rules.subscriptions import DEFAULT_THRESHOLD, Since, Subscription
from dispatcher.cadence.policy import Cadence
from dispatcher.model.budgets import BudgetLike
from dispatcher.model.durations import Duration, positive_millis
from dispatcher.model.names import check_option_names, shown
from dispatcher.model.schedule import (
    MissedRunPolicy,
    NamedTask,
    Overlap,
    ScheduleOptions,
)

if TYPE_CHECKING:
    from dispatcher.features import Context

Output = TypeVar("Output", bound=BaseModel)
More = TypeVar("More", bound=BaseModel)
Input = TypeVar("Input", bound=BaseModel)
Returned: TypeAlias = Output | Sequence[Output] | None
AnyHandler = TypeVar(
    "AnyHandler", bound=Callable[["Context"], Returned[BaseModel] | Awaitable[Returned[BaseModel]]]
)


class ConsumeOptions(TypedDict, total=False):
    tags: str | Iterable[str] | None
    from_agents: str | Iterable[str] | None
    semantic_match: str | None
    semantic_threshold: float
    within: Duration | None
    since: Since | None
    batch: BatchSpec | None
    join: JoinSpec | None
    wake: bool


class MoreScheduleOptions(TypedDict, total=False):
    """The schedule options that `Agent.schedule` takes by keyword only."""

    interval: Duration | None
    cron: str | None
    cadence: Cadence | None
    timezone: str | tzinfo | None
    jitter: Duration | None
    overlap: Overlap | str | None
    missed_run_policy: MissedRunPolicy | str | None
    max_backfill: int | None
    grace: Duration | None
    watch: NamedTask | str | None
    watch_every: Duration | None
    budget: BudgetLike | None


class Agent(Generic[Output]):
    """A task declared together with its schedule, inputs and outputs. Made by `app.agent()`."""

    def __init__(self, plan: AgentPlan) -> None:
        self.name = plan.name
        self._plan = plan

    def description(self, text: str) -> Self:
        """Say what the agent is for. A model that runs it gets this as its instructions."""
        with self._plan.changing():
            if not isinstance(text, str):
                raise ValueError(f".description() takes text, got {shown(text)}")
            self._plan.definition.description = text
        return self

    def schedule(
        self,
        every: Duration | None = None,
        at: time | datetime | str | None = None,
        after: Duration | None = None,
        max_repeats: int | None = None,
        **options: Unpack[MoreScheduleOptions],
    ) -> Self:
        """Run on a timer. `.consumes()` then narrows what it sees, and wakes it only if asked."""
        first = {"every": every, "at": at, "after": after, "max_repeats": max_repeats}
        given = cast(ScheduleOptions, {**first, **options})
        schedule = self._plan.define_schedule(given)
        with self._plan.changing():
            if self._plan.schedule is not None:
                raise ValueError("Exactly one .schedule() is allowed, and it has one already")
            for subscription in self._plan.definition.subscriptions:
                check_on_schedule(subscription, schedule)
            self._plan.schedule = given
            self._plan.definition.scheduled = True
        return self

    @overload
    def consumes(
        self,
        model: type[Input],
        /,
        *,
        where: Callable[[Input], object] | None = None,
        **options: Unpack[ConsumeOptions],
    ) -> Self: ...
    @overload
    def consumes(
        self,
        first: type[BaseModel],
        second: type[BaseModel],
        /,
        *more: type[BaseModel],
        where: Callable[[Any], object] | None = None,
        **options: Unpack[ConsumeOptions],
    ) -> Self: ...
    def consumes(
        self,
        *models: type[BaseModel],
        where: Callable[[Any], object] | None = None,
        **options: Unpack[ConsumeOptions],
    ) -> Self:
        """Take artifacts for which every filter holds. Several calls mean "or"."""
        with self._plan.changing():
            subscription = _subscription(models, where, options)
            if self._plan.schedule is not None:
                check_on_schedule(subscription, self._plan.define_schedule(self._plan.schedule))
            self._plan.definition.subscriptions.append(subscription)
        return self

    @overload
    def publishes(
        self,
        model: type[More],
        /,
        *,
        tags: str | Iterable[str] | None = None,
        optional: bool = False,
    ) -> "Agent[Output | More]": ...
    @overload
    def publishes(
        self,
        first: type[BaseModel],
        second: type[BaseModel],
        /,
        *more: type[BaseModel],
        tags: str | Iterable[str] | None = None,
        optional: bool = False,
    ) -> "Agent[BaseModel]": ...
    def publishes(
        self,
        *models: type[BaseModel],
        tags: str | Iterable[str] | None = None,
        optional: bool = False,
    ) -> "Agent[Any]":
        """Declare what the agent may publish. `tags` go on every artifact of these types.

        With `optional`, a model that runs the agent may publish nothing, as a handler may.
        """
        with self._plan.changing():
            if not models:
                raise ValueError(".publishes() needs at least one artifact type")
            if not isinstance(optional, bool):
                raise ValueError(f"optional= takes True or False, got {shown(optional)}")
            self._plan.definition.output_is_optional |= optional
            labels, outputs = to_labels(tags, "tags="), self._plan.definition.outputs
            for model in models:
                artifact_name(model)
                outputs[model] = outputs.get(model, frozenset()) | labels
        return self

    def max_concurrency(self, limit: int) -> Self:
        """Allow this many runs at once across the fleet. Above 1, a schedule may overlap."""
        with self._plan.changing():
            check_count(limit, ".max_concurrency()")
            self._plan.task_options["max_concurrency"] = limit
        return self

    def with_context(self, provider: ProviderLike) -> Self:
        """Narrow what the agent sees. Providers intersect with each other and `.consumes()`."""
        with self._plan.changing():
            self._plan.definition.providers.append(to_provider(provider))
        return self

    def model(self, model: object) -> Self:
        """Have a language model, such as "openai/gpt-4.1", run the agent in place of a handler.

        It can also be a pydantic-ai `Model`, or a whole pydantic-ai `Agent`.
        """
        with self._plan.changing():
            self._plan.model = model
        return self

    def tools(self, *tools: object) -> Self:
        """Let the model call these: functions, and pydantic-ai's tools and toolsets."""
        with self._plan.changing():
            if not tools:
                raise ValueError(".tools() needs at least one function")
            self._plan.definition.tools += tools
        return self

    # When `.publishes()` is a statement of its own, a type checker cannot know the outputs.
    @overload
    def handler(self: "Agent[Never]", function: AnyHandler) -> AnyHandler: ...  # type: ignore[overload-overlap]
    @overload
    def handler(
        self, function: Callable[["Context"], Awaitable[Returned[Output]]]
    ) -> Callable[["Context"], Awaitable[Returned[Output]]]: ...
    @overload
    def handler(
        self, function: Callable[["Context"], Returned[Output]]
    ) -> Callable[["Context"], Returned[Output]]: ...
    def handler(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Decorate the function that does the work. What it returns is published."""
        with self._plan.changing():
            check_handler(function)
            if self._plan.handler is not None:
                raise ValueError("It has a handler already")
            self._plan.handler = function
        return function

    def __repr__(self) -> str:
        return f"<Agent {self.name}>"


def _subscription(
    models: tuple[type[BaseModel], ...],
    where: Callable[[Any], object] | None,
    options: ConsumeOptions,
) -> Subscription:
    check_option_names(options, [*ConsumeOptions.__annotations__, "where"], of=".consumes()")
    within = options.get("within")
    return Subscription(
        models,
        where,
        tags=to_labels(options.get("tags"), "tags="),
        from_agents=to_labels(options.get("from_agents"), "from_agents="),
        semantic_match=options.get("semantic_match"),
        semantic_threshold=options.get("semantic_threshold", DEFAULT_THRESHOLD),
        within_ms=None if within is None else positive_millis(within, name="within"),
        since=options.get("since"),
        batch=options.get("batch"),
        join=options.get("join"),
        wake=options.get("wake", False),
    )
