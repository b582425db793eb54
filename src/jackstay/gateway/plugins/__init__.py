"""The plugins of `AmeshPluginConfig` objects, as Envoy filters."""
