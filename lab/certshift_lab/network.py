"""Network devices inside the lab's namespace. Run as a program there, it checks that the kernel can make them."""

import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from pyroute2 import IPRoute, NetlinkError

from certshift_lab import linux
from certshift_lab.addresses import BACKEND_NETWORK, HOST_ADDRESS, POD_NETWORK
from certshift_lab.errors import LabError

_LINK_PREFIX = 30
_links = enumerate(itertools.cycle(POD_NETWORK.subnets(new_prefix=_LINK_PREFIX)))


def set_up_loopback() -> None:
    with IPRoute() as netlink:
        _raise_device(netlink, "lo", HOST_ADDRESS, BACKEND_NETWORK.prefixlen)


def _raise_device(netlink: IPRoute, name: str, address: str, prefix: int) -> None:
    (index,) = netlink.link_lookup(ifname=name)
    netlink.link("set", index=index, state="up")
    netlink.addr("add", index=index, address=address, prefixlen=prefix)


class PodNetwork:
    """A network namespace with its own address, linked to the lab's. Every Envoy binds the same ports, so needs one.

    A namespace belongs to a thread: sockets and processes made on `thread` are inside this one.
    """

    def __init__(self) -> None:
        number, link = next(_links)
        self._router, self.address = map(str, link.hosts())
        self._device = f"pod{number}"
        self.thread = ThreadPoolExecutor(1, self._device)
        try:
            self.thread.submit(self._move_in).result()
        except NetlinkError as error:
            raise LabError(f"cannot make a veth device ({error}). Try: sudo modprobe veth") from None
        with IPRoute() as netlink:
            _raise_device(netlink, self._device, self._router, _LINK_PREFIX)

    def close(self) -> None:
        self.thread.shutdown()

    def _move_in(self) -> None:
        linux.unshare(linux.NEW_NETWORK)
        with IPRoute() as netlink:
            netlink.link("set", index=1, state="up")
            netlink.link("add", ifname="eth0", kind="veth", peer={"ifname": self._device, "net_ns_pid": os.getpid()})
            _raise_device(netlink, "eth0", self.address, _LINK_PREFIX)
            netlink.route("add", dst="0.0.0.0/0", gateway=self._router)


if __name__ == "__main__":
    try:
        PodNetwork().close()
    except LabError as error:
        sys.exit(str(error))
