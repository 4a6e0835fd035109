"""An app's ways in from other systems: the inbox stream and arq."""

from dispatcher.declare.registry import Registry


class BridgesMixin(Registry):
    pass
