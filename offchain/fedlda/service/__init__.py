"""A standing member: it watches the contract, and takes part in the jobs that its policy allows."""
