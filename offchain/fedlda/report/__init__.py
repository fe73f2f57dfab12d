"""What a job found, as JSON, a page and a few lines."""
