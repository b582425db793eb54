"""The REST API by which tenants, who have no Kubernetes credentials, register gateways and backends."""
