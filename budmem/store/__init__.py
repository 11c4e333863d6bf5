"""The disk: finding a store, locking it, writing it safely, local state and git."""

from budmem.store.store import Store

__all__ = ["Store"]
