"""What `scripts/demo` shows. Each part has a module with `show(lab)`, which fails unless it sees what it tells."""
