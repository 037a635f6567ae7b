"""Events in SQLite. Every view of a run is a fold over them."""
