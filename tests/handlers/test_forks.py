"""What a handler's fork inherits of the worker's descriptors."""

import os
import socket
import stat

import pytest

from dispatcher.worker.containment import Forks
from dispatcher.worker.processes.launch import ChildProcess
from tests.support.waiting import eventually


@pytest.fixture
async def child():
    process = ChildProcess(socket.socket.close)
    yield process
    process.kill()
    await eventually(lambda: process.exit_code is not None)
    process.socket.close()
    process.reap()


def is_a_socket_in_a_fork(descriptor):
    with Forks.guarded():
        if (pid := os.fork()) == 0:
            code = 2
            try:
                code = int(stat.S_ISSOCK(os.fstat(descriptor).st_mode))
            finally:
                os._exit(code)
    return {0: False, 1: True}[os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])]


async def test_a_fork_lets_go_of_the_socket_to_a_child(child):
    assert not is_a_socket_in_a_fork(child.socket.fileno())


async def test_a_fork_keeps_what_has_the_number_of_a_closed_socket(child):
    """A child's socket closes some time before the child is reaped."""
    with socket.socket() as handlers_own:
        number = child.socket.fileno()
        child.socket.close()
        with socket.socket(fileno=os.dup2(handlers_own.fileno(), number)):
            assert is_a_socket_in_a_fork(number)
