"""`app.accept_arq` and `app.arq_task`."""

import dataclasses
import functools
import importlib
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack, cast

from dispatcher.client.task import Task, Template
from dispatcher.declare import registry
from dispatcher.duty import Duty
from dispatcher.errors import MissingExtra
from dispatcher.model.durations import Duration, positive_millis, to_millis
from dispatcher.model.names import check_name
from dispatcher.model.tasks import Backoff, Errors, Named, TaskOptions, define_task
from dispatcher.runtime import Feature, HasRuntime, Runtime

if TYPE_CHECKING:
    from dispatcher.arq.inbound import AcceptedQueue

Serializer: TypeAlias = Callable[[dict[str, Any]], Any]
Deserializer: TypeAlias = Callable[[bytes], Any]

DEFAULT_QUEUE = "arq:queue"


class ArqTaskOptions(TypedDict, total=False):
    priority: int
    timeout: Duration
    retries: int
    backoff: Backoff
    max_concurrency: int | None
    concurrency_key: str | None
    rate_limit: str | None
    retry_on: Errors | None
    on_failure: Named | str | None
    aliases: Iterable[str] | None
    redact: Iterable[str] | None


class ArqBridge(Feature):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self.accepted: dict[str, AcceptedQueue] = {}
        self.fed: set[str] = set()
        """The queues that `arq_task`s send to."""

    def compile(self) -> None:
        if (self.accepted or self.fed) and self.runtime.store.link.address.is_cluster:
            raise ValueError(
                "arq's keys cannot work on Redis Cluster, so neither can accept_arq and arq_task. "
                "Use the single Redis or the Sentinel group that arq uses."
            )

    def worker_duties(self) -> Iterator[Duty]:
        for queue in self.accepted.values():
            from dispatcher.arq.inbound import Adoption
            from dispatcher.arq.replies import Replies

            yield from (Adoption(self.runtime, queue), Replies(self.runtime, queue))


class ArqDeclarations(HasRuntime):
    def accept_arq(
        self,
        queue: str = DEFAULT_QUEUE,
        *,
        job_serializer: Serializer | None = None,
        job_deserializer: Deserializer | None = None,
        keep_result: Duration | None = "1h",
        poll_delay: Duration = "500ms",
    ) -> None:
        """Have workers run the jobs that arq clients put in `queue` under this app's task names.

        By default jobs are unpickled, so whoever can write to Redis can run code in the workers.
        `keep_result=None` keeps arq's results for ever.
        """
        _require_arq("app.accept_arq")
        from dispatcher.arq.codec import Codec
        from dispatcher.arq.inbound import AcceptedQueue
        from dispatcher.arq.replies import keeping_errors

        bridge = self._runtime.feature(ArqBridge)
        if check_name(queue, kind="arq queue") in bridge.accepted:
            raise ValueError(f"Duplicate name: the arq queue {queue!r} is already accepted.")
        if queue in bridge.fed:
            raise _shared_queue(queue)
        bridge.accepted[queue] = AcceptedQueue(
            queue,
            Codec(job_serializer, job_deserializer),
            None if keep_result is None else to_millis(keep_result, name="keep_result"),
            positive_millis(poll_delay, name="poll_delay"),
        )
        if len(bridge.accepted) == 1:
            keeping = functools.partial(keeping_errors, bridge.accepted)
            self._runtime.hooks.async_middleware.insert(0, keeping)

    def arq_task(
        self,
        name: str,
        queue: str = DEFAULT_QUEUE,
        *,
        function: str | None = None,
        job_serializer: Serializer | None = None,
        job_deserializer: Deserializer | None = None,
        keeps_result: bool = True,
        worker_queue: str = "default",
        **options: Unpack[ArqTaskOptions],
    ) -> Task[..., Any]:
        """Declare a task that the stock arq workers of `queue` execute, as `function` or `name`.

        arq has retries of its own, so `retries` is 0 unless given. `worker_queue` is what other
        tasks call `queue`: it picks the workers of this app that wait for the results.
        """
        _require_arq("app.arq_task")
        from dispatcher.arq.codec import Codec
        from dispatcher.arq.outbound import RemoteFunction, RemoteSignature

        bridge = self._runtime.feature(ArqBridge)
        if check_name(queue, kind="arq queue") in bridge.accepted:
            raise _shared_queue(queue)
        if options.get("delivery", "at-least-once") != "at-least-once":
            raise ValueError(
                f"Task {name!r}: stock arq workers are not fenced, so its delivery can only be "
                "at-least-once."
            )
        handler = RemoteFunction(
            name if function is None else check_name(function, kind="arq function"),
            queue,
            Codec(job_serializer, job_deserializer),
            keeps_result=keeps_result,
            key=options.get("concurrency_key"),
        )
        own = cast(TaskOptions, {"retries": 0, "queue": worker_queue, **options})
        plain = define_task(name, handler, own)
        task = dataclasses.replace(plain, signature=RemoteSignature(name, handler))
        registry.add_task(self._runtime, task)
        bridge.fed.add(queue)
        return Task(Template(self._runtime, task))


def _require_arq(feature: str) -> None:
    try:
        importlib.import_module("arq")
    except ImportError:
        raise MissingExtra(feature, "arq") from None


def _shared_queue(queue: str) -> ValueError:
    return ValueError(
        f"The arq queue {queue!r} cannot serve both accept_arq and arq_task: this app's workers "
        "would take the jobs that are meant for the stock workers. Give one of them another queue."
    )
