"""The routing model that every front end resolves to. Pure: it knows neither Kubernetes nor Envoy."""
