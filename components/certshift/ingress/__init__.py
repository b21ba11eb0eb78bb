"""What ingress-nginx does with a host, and the routes and policies that do the same. All of it is pure."""
