"""The version of every format that this release writes."""

FORMAT = 2
