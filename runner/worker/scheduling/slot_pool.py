"""The free slots of one server."""

import asyncio
from collections.abc import Callable


class SlotLease:
    def __init__(self, slot: int, on_release: Callable[[int], None]) -> None:
        self.slot, self._on_release, self._is_released = slot, on_release, False

    def release(self, _task: object = None) -> None:
        """Free the slot, once. This is also a task's done callback."""
        if not self._is_released:
            self._is_released = True
            self._on_release(self.slot)


class SlotPool:
    def __init__(self, slot_count: int) -> None:
        self.max_concurrency = slot_count  # slots from this index on are discarded
        # llama.cpp decodes only adjacent slots in one pass, so the lowest free slot is used first.
        self._free_slots: asyncio.PriorityQueue[int] = asyncio.PriorityQueue()
        for slot in range(slot_count):
            self._free_slots.put_nowait(slot)

    def limit_concurrency(self, max_concurrency: int) -> None:
        self.max_concurrency = min(self.max_concurrency, max_concurrency)

    async def acquire_slot(self) -> SlotLease:
        while (slot := await self._free_slots.get()) >= self.max_concurrency:
            pass
        return SlotLease(slot, self._free_slots.put_nowait)

    def acquire_idle_slot(self) -> SlotLease | None:
        """Return a slot that is free now, if any."""
        while not self._free_slots.empty():
            if (slot := self._free_slots.get_nowait()) < self.max_concurrency:
                return SlotLease(slot, self._free_slots.put_nowait)
        return None
