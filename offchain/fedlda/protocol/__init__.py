"""The protocol's steps, as pure functions from values to values."""
