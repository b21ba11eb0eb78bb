"""A Git repository of a site's manifests, and the tools that apply it."""
