"""The far end of a gateway: a workload cluster, or a plain host."""
