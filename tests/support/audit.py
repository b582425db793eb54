"""Reads the API server's record of what our pods did."""


def ours(entries):
    return [entry for entry in entries if ":jackstay-system:" in entry["user"]["username"]]


def refusals(entries):
    statuses = (entry["responseStatus"] for entry in ours(entries))
    forbidden = (each["message"] for each in statuses if each["code"] == 403)
    return [each for each in forbidden if "being terminated" not in each and "exceeded quota" not in each]


def refusals_but_for_removal(audit):
    """An uninstall takes the manager's rights before it can release its lease."""
    return [each for each in refusals(audit) if not each.startswith("leases.")]


def writes(entries):
    """Return each write as "verb resource namespace/name"."""
    return [
        f"{entry['verb']} {target['resource']} {target.get('namespace')}/{target.get('name')}"
        for entry in ours(entries)
        if entry["verb"] not in ("get", "list", "watch") and (target := entry["objectRef"])
    ]
