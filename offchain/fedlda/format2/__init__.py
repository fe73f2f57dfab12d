"""What it takes to open the jobs of format 2, where they differ from today's.

New jobs never load this.
"""
