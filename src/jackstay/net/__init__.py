"""Address arithmetic, and the host's side of pod networking: CNI, CRI and netlink."""
