"""What it takes to open the jobs and models of format 1. New jobs never load this.

It is a fixed copy of that format's rules, so that the current protocol can change freely.
"""
