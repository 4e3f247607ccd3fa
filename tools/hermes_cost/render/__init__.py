"""Turns a view's report into text, JSON, CSV or a page."""
