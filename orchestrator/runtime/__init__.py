"""The anyio driver: it performs the steps that `core.loop.next_step` decides."""
