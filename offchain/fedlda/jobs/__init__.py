"""What a job is: its members, its terms, its phases, and what the chain says of it."""
