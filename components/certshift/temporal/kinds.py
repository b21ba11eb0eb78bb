"""temporal-operator's kinds."""

from dataclasses import replace

from certshift.kube.kinds import DEPLOYMENT, POD, Kind

TEMPORAL_CLUSTER = Kind("temporal.io/v1beta1", "TemporalCluster", "temporalclusters")
TEMPORAL_CLIENT = Kind("temporal.io/v1beta1", "TemporalClusterClient", "temporalclusterclients")
TEMPORAL_POD = POD.labelled("app.kubernetes.io/part-of=temporal")
TEMPORAL_DEPLOYMENT = replace(DEPLOYMENT, by_name=True)
