"""Asks the user's credential provider how to log in."""

import asyncio
import importlib
import os
import sys
from collections.abc import Mapping
from typing import Any

from redis.credentials import CredentialProvider

from dispatcher.errors import RedisUnusable
from dispatcher.settings import Credentials
from dispatcher.store.deadline import Deadline

Login = Mapping[str, str]
"""A `password` and perhaps a `username`, to use in place of the URL's."""

_TIMEOUT = 10.0


async def ask_provider(given: Credentials | str | None) -> Login:
    if given is None:
        return {}
    provider = _import(given) if isinstance(given, str) else given
    name = type(provider).__name__
    try:
        with Deadline().within(_TIMEOUT):
            answer = await _call(provider)
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error) or 'no answer in time'}"
        raise RedisUnusable(
            f"The credential provider {name} failed ({cause}). Mend it or what it reads from; "
            "it is asked again at the next connection."
        ) from None
    match answer:
        case [str() | bytes() as password]:
            return {"password": password}  # type: ignore[dict-item]
        case [str() | bytes() as username, str() | bytes() as password]:
            return {"username": username, "password": password}  # type: ignore[dict-item]
    raise RedisUnusable(
        f"The credential provider {name} must return (username, password) or (password,)."
    )


async def _call(provider: Any) -> object:
    inherited = CredentialProvider.get_credentials_async
    if getattr(type(provider), "get_credentials_async", inherited) is not inherited:
        return await provider.get_credentials_async()
    # redis-py would call it on the event loop, though it may well make a request of its own.
    return await asyncio.to_thread(provider.get_credentials)


def _import(name: str) -> Credentials:
    """Not done as the settings are read, since the module may be the one that makes the app."""
    module, _, attribute = name.partition(":")
    if os.getcwd() not in sys.path:  # where the commands look for an app
        sys.path.append(os.getcwd())
    try:
        provider = getattr(sys.modules.get(module) or importlib.import_module(module), attribute)
    except Exception as error:
        raise RedisUnusable(
            f"Cannot import the credential provider {name} ({type(error).__name__}: {error}). "
            "Correct DISPATCHER_CREDENTIALS, or run from the folder that holds the module."
        ) from None
    if isinstance(provider, type) or not isinstance(provider, Credentials):
        raise RedisUnusable(
            f"{name} is not a credential provider. DISPATCHER_CREDENTIALS must name an instance "
            "of redis-py's CredentialProvider."
        )
    return provider
