"""Finds the app that a command names."""

import importlib
import os
import sys
import traceback
from pathlib import Path

from dispatcher.app import Dispatcher
from dispatcher.declare.modules import import_app_module
from dispatcher.errors import DispatcherError
from dispatcher.model.names import nearest
from dispatcher.runtime import runtime_of
from dispatcher.settings import load_settings
from dispatcher.store.core import Store


def load_app(name: str, url: str | None = None, namespace: str | None = None) -> Dispatcher:
    """Import `module:attribute`. A URL or namespace given here overrides the app's own."""
    module_name, _, attribute = name.partition(":")
    parts = [*module_name.split("."), attribute]
    if not all(part.isidentifier() for part in parts) or module_name.endswith(".py"):
        module = module_name.removesuffix(".py").replace("/", ".").strip(".") or "app"
        raise ValueError(
            f"APP must be module:attribute, such as {module}:{attribute or 'app'}, not {name!r}."
        )
    if sys.path[:1] != [os.getcwd()]:
        sys.path.insert(0, os.getcwd())
    try:
        members = vars(import_app_module(module_name))
    except Exception as error:
        raise ValueError(_explain(module_name, error)) from None

    app = members.get(attribute)
    if not isinstance(app, Dispatcher):
        apps = [key for key, value in members.items() if isinstance(value, Dispatcher)]
        hint = f" Did you mean {module_name}:{apps[0]}?" if apps else " Add `app = Dispatcher()`."
        raise ValueError(f"The module {module_name!r} has no Dispatcher named {attribute!r}.{hint}")
    point_at(app, url, namespace)
    return app


def point_at(app: Dispatcher, url: str | None, namespace: str | None = None) -> None:
    if url or namespace:
        runtime = runtime_of(app)
        old = runtime.settings
        checked = load_settings(url=url or old.url, namespace=namespace or old.namespace)
        runtime.settings = old.model_copy(
            update={"url": checked.url, "namespace": checked.namespace}
        )
        runtime.store = Store(runtime.settings)


def _explain(module: str, error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
        hint = nearest(module, [path.stem for path in Path().glob("*.py")])
        return (
            f"There is no module {module!r} in {os.getcwd()} or on the Python path."
            f"{hint or ' Run the command from the folder that holds it, or `dispatcher init`.'}"
        )
    own = str(Path(__file__).parents[1])
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((own, "<", os.path.dirname(importlib.__file__)))
    ]
    where = f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
    kind = "" if isinstance(error, ValueError | DispatcherError) else f"{type(error).__name__}: "
    return f"Importing {module!r} failed{where}:\n{kind}{error}"
