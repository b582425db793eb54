"""The runtime benchmark's controller, on kopf. It keeps less of each pod than its twin does."""

import kopf


@kopf.on.startup()
def configure(settings, **_):
    settings.posting.enabled = False


@kopf.on.login()
def log_in(**arguments):
    return kopf.login_with_kubeconfig(**arguments)


@kopf.index("", "v1", "pods")
async def pods(namespace, name, labels, **_):
    return {(namespace, name): dict(labels)}


@kopf.on.create("example.com", "v1", "tallies")
async def reconcile(pods, patch, **_):
    patch.status["pods"] = len(pods)
