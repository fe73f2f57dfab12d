"""Checks of a job after the fact."""
