"""The versions that this release writes. `tasks/formats.py` says how older formats are opened."""

FORMAT = 3  # of jobs: their terms, payloads, models, summaries and certificates
FOLDER_VERSION = 2  # of the files that let an agent resume, which no other member reads
BOOK_VERSION = 3  # of a service's database
