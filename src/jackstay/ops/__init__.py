"""What an operator asks of Jackstay: `status`, `explain` and `check`. Nothing here writes to a cluster."""
