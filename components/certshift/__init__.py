"""Change TLS on a live Kubernetes cluster without failing a request."""

import lazy_loader

# The names in __init__.pyi load on first use, so that the command line and the providers start without Pulumi or gRPC.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
