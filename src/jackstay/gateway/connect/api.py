"""The kinds that `connect` reads in a workload cluster. It owns none."""

from dataclasses import replace

from jackstay.gateway.api import Port, SliceEndpoint
from jackstay.kube import Api, Json, Model, Resource

GROUP = "gateway.networking.k8s.io"
CONTROLLERS = ("jackstay.dev/connect", "epic-gateway.org/puregw")
SHARING_KEY = "puregw.epic-gateway.org/sharing-key"


class _Open(Resource):
    spec: Json = {}
    status: Json = {}


class GatewayClass(_Open):
    api = Api(f"{GROUP}/v1", "GatewayClass", "gatewayclasses", namespaced=False)


class Gateway(_Open):
    api = Api(f"{GROUP}/v1", "Gateway", "gateways")


class HTTPRoute(_Open):
    api = Api(f"{GROUP}/v1", "HTTPRoute", "httproutes")


class TCPRoute(HTTPRoute):
    api = Api(f"{GROUP}/v1", "TCPRoute", "tcproutes")


class UDPRoute(HTTPRoute):
    api = Api(f"{GROUP}/v1", "UDPRoute", "udproutes")


class OlderTCPRoute(HTTPRoute):
    api = replace(TCPRoute.api, api_version=f"{GROUP}/v1alpha2")


class OlderUDPRoute(HTTPRoute):
    api = replace(UDPRoute.api, api_version=f"{GROUP}/v1alpha2")


class ReferenceGrant(Resource):
    api = Api(f"{GROUP}/v1beta1", "ReferenceGrant", "referencegrants")

    spec: Json = {}


class _ServiceSpec(Model):
    ports: tuple[Port, ...] = ()


class Service(Resource):
    api = Api("v1", "Service", "services")

    spec: _ServiceSpec = _ServiceSpec()


class EndpointSlice(Resource):
    api = Api("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")

    address_type: str = ""
    endpoints: tuple[SliceEndpoint, ...] | None = None
    ports: tuple[Port, ...] | None = None


MINIMAL_KINDS = (GatewayClass, Gateway, HTTPRoute, TCPRoute, UDPRoute, ReferenceGrant)
"""For a lab that lacks the real CRDs."""
