"""The half that runs on each node: the public interfaces of proxy pods, and the routes to them."""
