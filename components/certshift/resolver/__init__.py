"""The client resolver: gRPC channels that follow a cluster's certificates, inside the user's own operator."""
