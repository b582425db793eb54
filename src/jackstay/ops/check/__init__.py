"""`jackstay check`: the admission rules, offline."""
