"""A store of recent work, bounded in bytes."""

import os
from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import RLock
from typing import Any, TypeVar

Item = TypeVar("Item")

_LEAST_BYTES = 2**16  # what an item counts for at least, which also bounds their number
# One lock for all stores, so that a fork can wait for it: a child would inherit a held lock for ever.
_lock = RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Store:
    """Keeps what was last used, and the latest two items whatever their size. It only saves time."""

    def __init__(self, most_bytes: int = 2**28) -> None:
        self._items: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes, self._most_bytes = 0, most_bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self._most_bytes,)

    def get(self, key: Hashable, default: Any = None) -> Any:
        """The item under the key."""
        with _lock:
            if found := self._items.get(key):
                self._items.move_to_end(key)
        return found[0] if found else default

    def put(self, key: Hashable, item: Item, size: int) -> Item:
        """Store an item of that many bytes, and return it."""
        entry = (item, max(size, _LEAST_BYTES))
        with _lock:
            self._bytes += entry[1] - self._items.pop(key, (None, 0))[1]
            self._items[key] = entry
            while self._bytes > self._most_bytes and len(self._items) > 2:
                self._bytes -= self._items.popitem(last=False)[1][1]
        return item

    def fetch(self, key: Hashable, make: Callable[[], Item], measure: Callable[[Item], int]) -> Item:
        """The item under the key, made now if it is not there. A very large one is not kept."""
        item: Item = self.get(key, self)
        if item is self:
            item = make()
            if (size := measure(item)) <= self._most_bytes / 2:
                self.put(key, item, size)
        return item
