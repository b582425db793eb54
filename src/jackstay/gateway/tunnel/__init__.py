"""GUE tunnels between a gateway's nodes and those of its backends: eBPF for the data, Python for the pings."""
