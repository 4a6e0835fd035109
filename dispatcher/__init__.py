"""A Redis-backed task dispatcher for jobs, schedules and AI-agent loops."""

from dispatcher.app import Dispatcher
from dispatcher.client import Client
from dispatcher.client.blocking import BlockingClient, BlockingRun
from dispatcher.client.runs import Run
from dispatcher.client.task import Task
from dispatcher.context import Context
from dispatcher.context.pacing import Wake
from dispatcher.context.values import Cursor
from dispatcher.declare.agent import Agent
from dispatcher.declare.taskfile import TaskFileError
from dispatcher.errors import (
    Conflict,
    DispatcherError,
    Fail,
    InvalidArguments,
    LeaseLost,
    MissingExtra,
    OutcomeUnknown,
    RedisFull,
    RedisUnavailable,
    RedisUnusable,
    Retry,
    RunFailed,
    RunNotFound,
    ScheduleNotFound,
    TooLarge,
    WorkerStuck,
)
from dispatcher.model.board.artifacts import Artifact
from dispatcher.model.board.errors import TooManyArtifacts, WindowTrimmed
from dispatcher.model.board.gathering import BatchSpec, JoinSpec
from dispatcher.model.board.providers import (
    ContextProvider,
    ContextRequest,
    ContextScope,
    CorrelatedContextProvider,
    FilterConfig,
    FilteredContextProvider,
    RecentContextProvider,
)
from dispatcher.model.board.records import Published
from dispatcher.model.cadence import Cadence, Wakeup
from dispatcher.model.ledger import LedgerRow, Price
from dispatcher.model.records import Page, RunInfo, ScheduleInfo, Status
from dispatcher.model.schedule import MissedRunPolicy, Overlap, ScheduleDefinition
from dispatcher.model.slots import preview

AgentContext = Context
TaskContext = Context

__all__ = [
    "Agent",
    "AgentContext",
    "Artifact",
    "BatchSpec",
    "BlockingClient",
    "BlockingRun",
    "Cadence",
    "Client",
    "Conflict",
    "Context",
    "ContextProvider",
    "ContextRequest",
    "ContextScope",
    "CorrelatedContextProvider",
    "Cursor",
    "Dispatcher",
    "DispatcherError",
    "Fail",
    "FilterConfig",
    "FilteredContextProvider",
    "InvalidArguments",
    "JoinSpec",
    "LeaseLost",
    "LedgerRow",
    "MissedRunPolicy",
    "MissingExtra",
    "OutcomeUnknown",
    "Overlap",
    "Page",
    "Price",
    "Published",
    "RecentContextProvider",
    "RedisFull",
    "RedisUnavailable",
    "RedisUnusable",
    "Retry",
    "Run",
    "RunFailed",
    "RunInfo",
    "RunNotFound",
    "ScheduleDefinition",
    "ScheduleInfo",
    "ScheduleNotFound",
    "Status",
    "Task",
    "TaskContext",
    "TaskFileError",
    "TooLarge",
    "TooManyArtifacts",
    "Wake",
    "Wakeup",
    "WindowTrimmed",
    "WorkerStuck",
    "preview",
]
