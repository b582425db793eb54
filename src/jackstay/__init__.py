"""The plumbing that a self-hosted Kubernetes cluster lacks."""

__version__ = "0.1.0"
