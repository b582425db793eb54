"""`multus_daemon.py SOCKET`: a model of the Multus daemon's `/delegate`, quirks included. It runs the real plugins."""

import asyncio
import base64
import json
import shutil
import sys
from pathlib import Path

from aiohttp import web

from jackstay.kube import Client, Key
from jackstay.kube.core import Pod
from jackstay.net import netns
from jackstay.net.cni import Call, CniError, Network, Plugins

RESULTS = Path("/var/lib/cni/multus/results")


async def delegate(client, body):
    env, attributes = body["env"], body.get("interfaceAttributes") or {}
    args = dict(pair.split("=") for pair in env["CNI_ARGS"].split(";"))
    pod = await client.get(Pod, Key(args["K8S_POD_NAMESPACE"], args["K8S_POD_NAME"]))
    if not pod or pod.metadata.uid != args["K8S_POD_UID"]:
        raise CniError("error getting pod: not found")
    # The daemon's own config overwrites the network's keys.
    config = json.dumps(json.loads(base64.b64decode(body["config"])) | {"cniVersion": "0.3.1"})
    network, interface, adding = (
        Network.parse(config, default_name=""),
        env.get("CNI_IFNAME", "eth0"),
        env["CNI_COMMAND"] == "ADD",
    )
    attributes = attributes if adding else {}
    extra = {"IP": ",".join(attributes.get("ips", ())), "MAC": attributes.get("mac")}
    call = Call(
        container_id=env["CNI_CONTAINERID"],
        netns=env["CNI_NETNS"],
        interface=interface,
        args={"IgnoreUnknown": "true", **args, **{key: value for key, value in extra.items() if value}},
        capability_args={key: attributes[key] for key in ("ips", "mac") if key in attributes},
    )
    plugins, record = Plugins(["/opt/cni/bin"]), RESULTS / f"{network.name}-{call.container_id}-{interface}"
    if not adding:
        await plugins.delete(network, call, {})
        record.unlink(missing_ok=True)
        return web.Response()
    if interface in await netns.link_names(Path(call.netns)):
        raise CniError(f"validateIfName: interface name {interface} already exists")
    result = await plugins.add(network, call)
    cached = {
        "kind": "cniCacheV1",
        "ifName": interface,
        "config": base64.b64encode(config.encode()).decode(),
        "result": result,
    }
    record.write_text(json.dumps(cached))
    return web.json_response({"Result": {**result, "cniVersion": "1.1.0"}})


async def main(socket):
    async def handle(request):
        try:
            return await delegate(client, await request.json())
        except (CniError, KeyError, ValueError) as error:
            return web.Response(status=400, text=str(error))

    shutil.rmtree(socket.parent, ignore_errors=True)
    for folder in (socket.parent, RESULTS):
        folder.mkdir(parents=True, exist_ok=True)
    async with Client.connect() as client:
        app = web.Application()
        app.router.add_post("/delegate", handle)
        await (runner := web.AppRunner(app)).setup()
        await web.UnixSite(runner, str(socket)).start()
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
