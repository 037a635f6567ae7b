"""The `orchestrate` command, a module for each subcommand."""

import atexit
import gc

# We make many objects and few cycles. The default collector would take a sixth of a short command's time, the last
# collection at exit included, and more of a long run's.
gc.set_threshold(50_000)
atexit.register(gc.freeze)
