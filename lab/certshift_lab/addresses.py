"""The lab's addresses. They are from the range set aside for benchmarks, and exist only in its namespace."""

from ipaddress import IPv4Network

LAB_NETWORK = IPv4Network("198.18.0.0/15")
POD_NETWORK = IPv4Network("198.18.0.0/16")
# All of it is on the loopback device, since Kubernetes refuses 127.0.0.1 as an endpoint.
BACKEND_NETWORK = IPv4Network("198.19.0.0/16")
HOST_ADDRESS = "198.19.0.1"
BACKEND_PORT = 18080
CONTROL_PORT = 18081
