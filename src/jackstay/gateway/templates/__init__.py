"""`envoy-template`: Envoy's configuration as Go templates, rendered as EPIC renders them."""
