"""The kinds that describe a gateway, and their meaning in terms of the routing model."""
