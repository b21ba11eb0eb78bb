"""Rules about manifests, written once for the policy pack, `certshift check` and the components."""
