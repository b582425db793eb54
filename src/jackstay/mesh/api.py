"""`AmeshPluginConfig`."""

from typing import Annotated, Literal

from jackstay.kube import Api, Column, Conditions, LabelSelector, Model, Resource, schema


class Plugin(Model):
    name: Annotated[str, schema(minLength=1)] = ""
    """An APISIX plugin, or one of an external runner."""
    type: Literal["", "pre-req", "post-req"] = ""
    """Empty runs inside APISIX; the others run in an external runner."""
    config: Annotated[str, schema(minLength=2)] = ""
    """The plugin's settings: a JSON object, written as a string."""


class Spec(Model):
    plugins: Annotated[tuple[Plugin, ...], schema(minItems=1)] = ()
    """The plugins to give the selected pods."""
    selector: LabelSelector = LabelSelector()
    """Which pods of this namespace. Without it, all of them."""


class Applied(Spec):
    """The last valid spec, which stays in force while the spec is invalid."""

    generation: int = 0


class Status(Model):
    conditions: Conditions = ()
    applied: Applied | None = None
    matched_pods: int | None = None
    """How many pods the selector matches."""
    connected_pods: int | None = None
    """How many of those have a stream open."""
    streams: dict[str, int] = {}
    """The connected pods, by the replica that serves them."""
    overrides: tuple[str, ...] = ()
    """The configs that lose a plugin to this one on some pod."""
    overridden_by: tuple[str, ...] = ()
    """The configs to which this one loses a plugin on some pod."""


class AmeshPluginConfig(Resource):
    """Plugins for the proxies of the pods that it selects."""

    api = Api(
        "apisix.apache.org/v1alpha1",
        "AmeshPluginConfig",
        "ameshpluginconfigs",
        short_names=("ampc",),
        columns=(
            Column("Sync", '.status.conditions[?(@.type=="Sync")].status'),
            Column("Effective", '.status.conditions[?(@.type=="Effective")].status'),
            Column("Matched", ".status.matchedPods", "integer"),
            Column("Connected", ".status.connectedPods", "integer"),
        ),
    )

    spec: Spec = Spec()
    status: Status = Status()


KINDS = (AmeshPluginConfig,)
FOREIGN_KINDS = ()
