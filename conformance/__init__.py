"""Runs Gateway API's conformance suite against the lab."""
