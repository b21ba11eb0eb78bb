"""The client certificate with which a Cluster API control plane reaches an external etcd."""
