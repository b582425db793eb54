"""The plumbing that a self-hosted Kubernetes cluster lacks."""
