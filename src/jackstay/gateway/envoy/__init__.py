"""Translates the routing model to Envoy's resources, and serves them over delta ADS."""
