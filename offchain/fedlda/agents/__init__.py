"""One agent per role: they wait, read, call the protocol's steps, and post."""
