"""The features, and what each adds to `ctx` and to a client. features.lua has their scripts."""

from datetime import tzinfo
from typing import Unpack

from dispatcher.arq.feature import ArqBridge
from dispatcher.board.agents import Agents
from dispatcher.board.client import BoardCalls
from dispatcher.board.context import BoardContext
from dispatcher.board.feature import Blackboard
from dispatcher.cadence.context import CadenceContext
from dispatcher.cadence.feature import Cadences
from dispatcher.client.base import BaseClient
from dispatcher.client.capture import allow_capture
from dispatcher.flow.client import QueueCalls
from dispatcher.flow.feature import Flow
from dispatcher.inbox.feature import Inbox
from dispatcher.llm.approvals import ApprovalCalls
from dispatcher.llm.feature import Models
from dispatcher.model.times import zone_name
from dispatcher.money.client import LedgerCalls
from dispatcher.money.context import MoneyContext
from dispatcher.money.feature import Budgets, Money
from dispatcher.runtime import Runtime
from dispatcher.settings import SettingOptions, load_settings
from dispatcher.steps.context import StepsContext
from dispatcher.steps.feature import Steps

FEATURES = Money, Cadences, Blackboard, Agents, Budgets, Steps, Flow, Models, ArqBridge, Inbox
"""In the order in which they are made and called. Each may use those before it."""


class Context(BoardContext, CadenceContext, MoneyContext, StepsContext):
    """One attempt at a run. What it enqueues and publishes commits with the run, or not at all."""

    __slots__ = ()


class Client(BaseClient, ApprovalCalls, BoardCalls, LedgerCalls, QueueCalls):
    """Enqueues, publishes and steers by name. It connects on first use; `async with` closes it."""

    def __init__(
        self,
        url: str | None = None,
        *,
        namespace: str | None = None,
        timezone: str | tzinfo = "UTC",
        **settings: Unpack[SettingOptions],
    ) -> None:
        checked = load_settings(url=url, namespace=namespace, **settings)
        super().__init__(Runtime(checked, zone_name(timezone), FEATURES, Context))
        if not url:
            allow_capture(self._runtime)
