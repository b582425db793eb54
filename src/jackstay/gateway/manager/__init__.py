"""The cluster-wide half: addresses, proxy pods, xDS and status."""
