"""Gateway API and LoadBalancer Services, resolved alike for the gateway's own cluster and for `connect`."""
