"""A gateway's DNS record."""

import re

from jackstay.gateway.api import OWNING_ACCOUNT, DnsEndpoint, GWProxy, LBServiceGroup
from jackstay.kube import InvalidField

_ACTION = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)


def dns_endpoint(proxy: GWProxy, group: LBServiceGroup, address: str) -> DnsEndpoint:
    template, service = group.spec.endpoint_template, proxy.spec.display_name or proxy.name
    variables = {
        ".LBName": proxy.name,
        ".LBSGName": group.name,
        ".PureLBServiceName": service,
        ".ClusterServiceName": service,
        ".ClusterServiceNS": proxy.spec.client_ref.namespace,
        ".Account": group.metadata.labels.get(OWNING_ACCOUNT, ""),
        ".IPAddress": re.sub("[.:]", "-", address),
    }

    def fill(action: re.Match[str]) -> str:
        if (name := action[1].strip("- ")) not in variables:
            problem = f"{action[0]} of the group {group.name} is not one of {', '.join(variables)}"
            raise InvalidField("spec.endpoint-template.dnsName", problem)
        return variables[name]

    by_family = "AAAA" if ":" in address else "A"
    return template.replace(
        dns_name=_ACTION.sub(fill, template.dns_name),
        targets=(*template.targets, address),
        record_type=by_family if template.record_type in ("", "A", "AAAA") else template.record_type,
    )
