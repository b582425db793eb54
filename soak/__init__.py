"""Seeded random work on all five parts while things are killed and cut, and then the invariants."""
