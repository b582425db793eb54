"""Decides which Envoy may read which configuration, and records on its pod what it made of it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import grpc
import msgspec

from jackstay.gateway.envoy.server import Admission, Caller, serving
from jackstay.gateway.envoy.stream import Verdict
from jackstay.gateway.manager.credentials import Credentials, identity_of
from jackstay.gateway.manager.templating import Templating
from jackstay.gateway.model.workloads import Workloads
from jackstay.gateway.settings import Settings
from jackstay.kube import Key, Part
from jackstay.kube.core import Pod

VERDICT = "jackstay.dev/envoy"

_COALESCE = 0.2


class Discovery:
    def __init__(
        self, part: Part, workloads: Workloads, templating: Templating, credentials: Credentials, settings: Settings
    ) -> None:
        self._part = part
        self._workloads = workloads
        self._templating = templating
        self._unrecorded: dict[Key, Verdict] = {}
        self._recorder = part.control(workloads.pods, self._record, name="envoy-verdicts", everywhere=True)
        self._recorder.on(lambda _: None).when_gone(self._forget)

        @asynccontextmanager
        async def server() -> AsyncIterator[None]:
            own, trusted = await credentials.for_server(settings.xds_service[0])
            tls = grpc.ssl_server_credentials([(own.key, own.certificate)], trusted, require_client_auth=True)
            async with serving(settings.xds_address, self._admit, tls):
                yield

        part.serve(server)

    def _admit(self, caller: Caller) -> Admission | None:
        pod = self._workloads.pods.get(Key(str(caller.metadata.get("namespace")), str(caller.metadata.get("pod"))))
        proxy = pod and pod.has_address(caller.address) and self._workloads.proxy_of(pod)
        if (
            pod
            and proxy
            and identity_of(proxy) in caller.identities
            and (snapshot := self._templating.snapshot_for(proxy))
        ):
            return Admission(snapshot, partial(self._heard, pod.key))
        return None

    def _heard(self, pod: Key, verdict: Verdict) -> None:
        self._unrecorded[pod] = verdict
        self._recorder.wake(pod, after=_COALESCE)

    async def _record(self, pod: Pod) -> None:
        if verdict := self._unrecorded.get(pod.key):
            if verdict != verdict_of(pod):
                text = msgspec.json.encode(verdict).decode()
                await self._part.replica.patch(
                    pod, {"metadata": {"annotations": {VERDICT: text}}}, subresource="status"
                )
            if self._unrecorded.get(pod.key) == verdict:
                del self._unrecorded[pod.key]

    async def _forget(self, pod: Key) -> None:
        self._unrecorded.pop(pod, None)


def verdict_of(pod: Pod) -> Verdict | None:
    try:
        return msgspec.json.decode(pod.metadata.annotations.get(VERDICT, ""), type=Verdict)
    except msgspec.DecodeError:
        return None
