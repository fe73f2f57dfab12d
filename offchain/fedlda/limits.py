"""Limits of size. The contract holds those on parties, components and label sets too."""

MAX_PARTIES = 16
MAX_CLASSES = 100
MAX_LABEL_SETS = 64
MAX_LABEL_WIDTH = 1024  # label sets times classes
MAX_ROWS = 500_000_000  # per party
MAX_PARTY_WIDTH = 2_000  # in a file, and again once each category is a column
MAX_TOTAL_WIDTH = 4_000
MAX_CATEGORIES = 10_000  # different values in a text column, before rare ones are pooled
MAX_MAGNITUDE = 1e100  # so that sums of squares stay finite
MAX_TIMEOUT = 2**32 - 1
MAX_REASONS = 100  # that a participant offers, or that a score lists
MAX_REASON_NAME = 100  # characters
MAX_LIVE_ASKS = 1_000_000  # people, in one live job
MAX_REQUEST_ROWS = 1_000  # in one live request
MAX_REQUESTS_BYTES = 1 << 29  # of a live job's signed requests; it closes before they pass this
