"""A Redis-backed task dispatcher for jobs, schedules and AI-agent loops."""

from dispatcher.app import Dispatcher
from dispatcher.blocking import BlockingClient, BlockingRun
from dispatcher.board.agent import Agent
from dispatcher.board.rules.artifacts import Artifact
from dispatcher.board.rules.errors import TooManyArtifacts, WindowTrimmed
from dispatcher.board.rules.gathering import BatchSpec, JoinSpec
from dispatcher.board.rules.providers import (
    ContextProvider,
    ContextRequest,
    ContextScope,
    CorrelatedContextProvider,
    FilterConfig,
    FilteredContextProvider,
    RecentContextProvider,
)
from dispatcher.board.rules.records import Published
from dispatcher.cadence.context import Wake
from dispatcher.cadence.policy import Cadence, Wakeup
from dispatcher.client.runs import Run
from dispatcher.client.task import BlockingTask, Task
from dispatcher.context.values import Cursor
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
from dispatcher.features import Client, Context
from dispatcher.model.budgets import Budget
from dispatcher.model.failures import FailureGroup, Failures
from dispatcher.model.records import Page, RunInfo, ScheduleInfo, Status, StepInfo
from dispatcher.model.schedule import MissedRunPolicy, Overlap, ScheduleDefinition
from dispatcher.model.search import BulkReport, Selection
from dispatcher.model.slot_plans import BackfillPreview, SchedulePreview
from dispatcher.model.slots import preview
from dispatcher.money.budgets import BudgetInfo
from dispatcher.money.ledger import LedgerRow
from dispatcher.money.prices import Price
from dispatcher.release import VERSION
from dispatcher.steps.errors import StepFailed

__version__ = VERSION

AgentContext = Context
TaskContext = Context

__all__ = [
    "Agent",
    "AgentContext",
    "Artifact",
    "BackfillPreview",
    "BatchSpec",
    "BlockingClient",
    "BlockingRun",
    "BlockingTask",
    "Budget",
    "BudgetInfo",
    "BulkReport",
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
    "FailureGroup",
    "Failures",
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
    "SchedulePreview",
    "Selection",
    "Status",
    "StepFailed",
    "StepInfo",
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
