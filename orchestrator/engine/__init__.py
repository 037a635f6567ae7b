"""Running tasks: scheduling, calling back ends, checking and recording. `protocols` lists what can be swapped."""
