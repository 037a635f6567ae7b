"""`match_top`: learning from a random sample where a batch's cheap answers can be trusted. No I/O and no clock."""
