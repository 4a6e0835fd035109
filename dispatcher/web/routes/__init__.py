"""The JSON API, one module a resource. Each route is a thin call on `Client`."""
