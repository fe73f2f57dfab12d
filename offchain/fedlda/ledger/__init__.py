"""The chain: transactions out, a job's history in."""
