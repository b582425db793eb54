"""Which plugins each pod should have. Every replica works this out alike, from the caches alone."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from jackstay.kube import Cache, InvalidField, Key, LabelSelector
from jackstay.kube.core import Pod
from jackstay.mesh.api import AmeshPluginConfig, Applied, Plugin
from jackstay.mesh.checks import check


class PluginSet(NamedTuple):
    """The plugins of one config."""

    name: str
    """The config's namespace/name."""
    plugins: tuple[Plugin, ...]


class Catalog:
    def __init__(self, configs: Cache[AmeshPluginConfig], pods: Cache[Pod]) -> None:
        self.configs = configs
        self.pods = pods
        self._in_force: dict[str, dict[str, Applied]] = {}
        self._listeners: list[Callable[[Iterable[Key]], object]] = []
        self._labelled = pods.index(_terms)
        configs.listen(self._config_changed)
        pods.listen(self._pod_changed)

    def listen(self, listener: Callable[[Iterable[Key]], object]) -> None:
        """Call `listener(pods)` with the pods whose plugins may have changed, or that came or went."""
        self._listeners.append(listener)

    def plugins_for(self, pod: Pod) -> tuple[PluginSet, ...]:
        """Return the plugins of every config that selects the pod, in the order of their names."""
        return tuple(
            PluginSet(f"{pod.namespace}/{name}", self._in_force[pod.namespace][name].plugins)
            for name in self.selecting(pod)
        )

    def selecting(self, pod: Pod) -> list[str]:
        labels = pod.metadata.labels
        return [name for name, applied in self.in_namespace(pod.namespace).items() if applied.selector.matches(labels)]

    def in_namespace(self, namespace: str) -> dict[str, Applied]:
        """Return what is in force, by the config's name, in order."""
        return self._in_force.get(namespace, {})

    def selected(self, namespace: str, selector: LabelSelector) -> list[Pod]:
        """Return the pods that match. Only those that have the rarest of the required labels are looked at."""
        choices: list[list[tuple[str, ...]]] = [[(namespace,)]]
        choices += [[(namespace, *pair)] for pair in selector.match_labels.items()]
        choices += [
            [(namespace, term.key, value) for value in set(term.values)]
            for term in selector.match_expressions
            if term.operator == "In"
        ]
        rarest = min(choices, key=lambda terms: sum(map(self._labelled.count, terms)))
        return [pod for term in rarest for pod in self._labelled[term] if selector.matches(pod.metadata.labels)]

    def _config_changed(self, old: AmeshPluginConfig | None, new: AmeshPluginConfig | None) -> None:
        namespace, name = (new or old).key  # type: ignore[union-attr]
        others = dict(self.in_namespace(namespace))
        before = others.pop(name, None)
        same = old and new and old.metadata.uid == new.metadata.uid
        after = new and _in_force(new, before if same else None)
        if others := others | ({name: after} if after else {}):
            self._in_force[namespace] = dict(sorted(others.items()))
        else:
            self._in_force.pop(namespace, None)
        if before != after:
            selectors = [applied.selector for applied in (before, after) if applied]
            selectors = selectors[:1] if selectors[0] == selectors[-1] else selectors
            self._tell([pod.key for selector in selectors for pod in self.selected(namespace, selector)])

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not (old and new and _identity(old) == _identity(new)):
            self._tell([(new or old).key])  # type: ignore[union-attr]

    def _tell(self, pods: list[Key]) -> None:
        for listener in self._listeners:
            listener(pods)


def _in_force(config: AmeshPluginConfig, before: Applied | None) -> Applied | None:
    if before and before.generation == config.metadata.generation:
        return before
    spec, stored = config.spec, config.status.applied
    candidates = [
        Applied(plugins=spec.plugins, selector=spec.selector, generation=config.metadata.generation),
        before,
        stored,
    ]
    for candidate in sorted(filter(None, candidates), key=lambda each: -each.generation):
        try:
            check(candidate)
        except InvalidField:
            continue
        return candidate
    return None


def _terms(pod: Pod) -> list[tuple[str, ...]]:
    return [(pod.namespace,), *((pod.namespace, *pair) for pair in pod.metadata.labels.items())]


def _identity(pod: Pod) -> object:
    return pod.metadata.labels, pod.status.pod_ip
